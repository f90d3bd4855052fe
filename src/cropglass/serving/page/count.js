// One image's count, with its density and peaks, and the counting paper's two sliders.

import { fetchJson, newest, path } from "./api.js";
import { offerCounters } from "./crops.js";
import { densityOverlay } from "./density.js";
import { facts, html, number, onFiles, replace, reporting, warning } from "./elements.js";
import { Viewer, displayable, marks } from "./viewer.js";

const SLIDERS = ["peak_threshold", "peak_distance"];

const section = document.querySelector("#count");
const form = section.querySelector("form");
const fields = form.elements;
const frame = section.querySelector(".viewer");
const summary = section.querySelector(".result");
const viewer = new Viewer(frame);
const nextSignal = newest();

let cards = [];
let file = null;
let shown = null; // the file in the viewer
let result = null;
let tuning = {}; // the sliders that were moved; the others are left to the model

export function open(models) {
  cards = models;
  offerCounters(form, cards);
  labelSliders();
}

const count = reporting(section, async ({ peaksOnly = false } = {}) => {
  const signal = nextSignal();
  if (!peaksOnly) result = null;
  draw();
  if (!file) return;
  if (!fields.model.value) {
    fields.model.focus();
    throw new Error(`Choose the crop to count in ${file.name}.`);
  }
  const query = { gsd_cm: fields.gsd_cm.value, force: fields.force.checked, density: !result, ...tuning };
  const reply = await fetchJson(path`v1/count/${fields.model.value}`, { body: file, query, signal });
  if (shown !== file) viewer.show(await displayable(file, signal), reply);
  shown = file;
  result = { ...reply, overlay: result?.overlay ?? densityOverlay(reply) };
  draw();
});

function draw() {
  frame.hidden = !file || shown !== file;
  summary.hidden = !result;
  labelSliders();
  if (!result) return viewer.draw();
  viewer.draw(fields.density.checked && result.overlay, fields.peaks.checked && marks(result.peaks));

  replace(
    summary,
    html("p", { class: "figure" }, html("span", {}, number(result.count)), " ", html("small", {}, "plants")),
    html(
      "dl",
      { class: "facts" },
      facts({
        "90% interval":
          result.interval?.map((bound) => number(bound)).join(" to ") ?? "too few labels to tell",
        Peaks: `${number(result.peaks.length)} (${number(result.count_diff, 1)} from the count)`,
        Density: ["low", html("span", { class: "ramp" }), "high"],
        Model: `${result.model}, version ${result.version}`,
      }),
    ),
    result.warnings.map(warning),
  );
}

function labelSliders() {
  const usual = cards.find(({ name }) => name === fields.model.value)?.config.calibration ?? {};
  for (const name of SLIDERS) {
    fields[name].value = tuning[name] ?? usual[name] ?? 0;
    fields[name].previousElementSibling.value =
      tuning[name] ?? (usual[name] ? number(usual[name], 2) : "automatic");
  }
}

onFiles(section, ([dropped]) => {
  file = dropped;
  count();
});

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  if (SLIDERS.includes(target.name)) tuning[target.name] = target.value;
  labelSliders();
});
form.addEventListener("change", ({ target: { name } }) => {
  if (name === "model") tuning = {};
  if (name === "density" || name === "peaks") draw();
  else count({ peaksOnly: SLIDERS.includes(name) });
});
