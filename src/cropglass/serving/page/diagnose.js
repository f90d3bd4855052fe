// One photo's diagnosis: a numbered box and a sentence for each leaf, under the scene's caption.

import { fetchJson, newest, path } from "./api.js";
import { badge, hint, html, offer, onFiles, percent, replace, reporting, svg, warning } from "./elements.js";
import { Viewer, displayable } from "./viewer.js";

const section = document.querySelector("#diagnose");
const form = section.querySelector("form");
const fields = form.elements;
const frame = section.querySelector(".viewer");
const summary = section.querySelector(".result");
const viewer = new Viewer(frame);
const nextSignal = newest();

let cards = [];
let file = null;

export function open(models) {
  cards = models.filter((card) => card.kind === "diagnoser");
  cards.sort((a, b) => (b.name === "leaves") - (a.name === "leaves")); // the bundled one is the default
  offer(
    fields.model,
    cards.map(({ name }) => [name, name]),
  );
  offerCrops();
}

const conditions = () => cards.find(({ name }) => name === fields.model.value)?.conditions ?? [];

function offerCrops() {
  const crops = [...new Set(conditions().map(({ crop }) => crop))].sort();
  offer(fields.crop, [["", "Any"], ...crops.map((crop) => [crop, crop])]);
  const diseases = conditions().filter(({ condition }) => !condition.split(" ").includes("healthy"));
  const checked = crops.filter((crop) => diseases.some((disease) => disease.crop === crop));
  form.querySelector("[data-about]").textContent = checked.length ? `It knows diseases of ${checked.join(", ")}.` : "";
}

const diagnose = reporting(section, async () => {
  const signal = nextSignal();
  frame.hidden = summary.hidden = true;
  if (!file) return;
  const target = fields.model.value ? path`v1/diagnose/${fields.model.value}` : "v1/diagnose";
  const result = await fetchJson(target, { body: file, query: { crop: fields.crop.value }, signal });
  viewer.show(await displayable(file, signal), result);

  const leaves = result.regions.map((region, index) => leaf(region, index + 1));
  viewer.draw(leaves.map(({ outline }) => outline));
  replace(
    summary,
    html("div", { class: "row" }, badge(result.status)),
    html("p", { class: "caption" }, result.caption),
    result.reason !== result.caption && result.reason && warning(result.reason),
    leaves.length > 0 &&
      html(
        "ol",
        { class: "leaves" },
        leaves.map(({ entry }) => entry),
      ),
  );
  frame.hidden = summary.hidden = false;
});

/** A region's outline on the photo and its entry in the list. Pointing at the entry lights the outline. */
function leaf(region, place) {
  const known = conditions().find(({ label }) => label === region.label);
  const tone = `leaf ${!region.certain ? "uncertain" : known?.condition === "healthy" ? "healthy" : "diseased"}`;
  const rect = ([x, y, x1, y1], more) => svg("rect", { x, y, width: x1 - x, height: y1 - y, ...more });
  const outline = svg(
    "g",
    { class: tone },
    rect(region.box),
    region.spots.map((spot) => rect(spot, { class: "spot" })),
    svg("text", { x: region.box[0], y: region.box[1], dx: "0.35em", dy: "1.15em" }, place),
  );
  const light = (on) => () => outline.classList.toggle("lit", on);
  const others = region.alternatives.map(({ label, score }) => `${label} ${percent(score)}`).join(", ");
  const entry = html(
    "li",
    { class: tone, onpointerenter: light(true), onpointerleave: light(false) },
    html("b", {}, place),
    html("div", { class: "row" }, html("strong", {}, region.label), html("small", {}, percent(region.score))),
    html("p", {}, region.sentence),
    region.extent !== null && hint(`Lesions: ${percent(region.extent)} of the box`),
    region.certain && known?.cause && hint(`Cause: ${known.cause}`),
    !region.certain && others && hint(`Or: ${others}`),
  );
  return { outline, entry };
}

onFiles(section, ([dropped]) => {
  file = dropped;
  diagnose();
});

form.addEventListener("change", () => {
  offerCrops();
  diagnose();
});
