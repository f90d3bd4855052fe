// Labelling: a crop's tiles in the server's order, and an editor for their points.

import { fetchBlob, fetchJson, newest, path } from "./api.js";
import { Draft } from "./draft.js";
import { html, onFiles, plural, replace, reporting } from "./elements.js";
import { openTraining } from "./training.js";
import { Viewer, marks } from "./viewer.js";

const REACH = 8; // screen pixels within which a click removes a mark
const THUMBNAIL = 128;

const section = document.querySelector("#teach");
const opener = section.querySelector(".opener");
const bench = section.querySelector(".split");
const editor = section.querySelector(".editor");
const strip = section.querySelector(".tiles");
const cutting = section.querySelector(".cutting");
const button = (name) => editor.querySelector(`[name=${name}]`);
const viewer = new Viewer(editor.querySelector(".viewer"), (x, y, unit) =>
  edit((draft) => draft.toggle(x, y, REACH * unit)),
);
const nextSignal = newest();

const drafts = new Map(); // by tile address: unsaved edits survive a look at another tile or crop
const thumbnails = new Map();
let crop = null;
let tiles = [];
let current = null;

const address = (tile) => path`v1/studio/${crop}/tiles/${tile.id}`;
const draftOf = (tile) => drafts.get(address(tile)) ?? new Draft(tile.points);

export async function open(cards, name) {
  const counters = cards.filter((card) => card.kind === "counter");
  replace(
    section.querySelector("datalist"),
    counters.map((card) => html("option", { value: card.name })),
  );
  name ??= crop;
  if (!name) return;
  opener.elements.model.value = name;
  if (name !== crop) {
    bench.hidden = true;
    current = null;
  }
  crop = name;
  await rank();
  await openTraining(crop, reporting(section, rank));
  bench.hidden = false;
}

/** Have the served version suggest points for the tiles that it has not seen, and list them in its order. */
async function rank() {
  tiles = await fetchJson(path`v1/studio/${crop}/ranking`, { method: "POST", signal: nextSignal() });
  await select(tiles.find(({ id }) => id === current?.id) ?? tiles[0]);
}

async function select(tile) {
  if (tile) viewer.show(await fetchBlob(`${address(tile)}/image`, { signal: nextSignal() }), tile);
  current = tile;
  editor.hidden = !tile;
  showTiles();
  if (tile) showDraft();
}

function edit(change) {
  const draft = draftOf(current);
  change(draft);
  drafts.set(address(current), draft);
  showDraft();
}

function showDraft() {
  const { points, edited } = draftOf(current);
  viewer.draw(marks(points));
  const state = edited
    ? "not saved"
    : current.labelled
      ? "saved"
      : current.ranked_by
        ? `found by version ${current.ranked_by}`
        : "new";
  replace(
    editor.querySelector(".tally"),
    plural(points.length, "plant"),
    " ",
    html("small", {}, `${state} · ${current.name}`),
  );
  button("undo").disabled = !edited;
  button("clear").disabled = !points.length;
}

function showTiles() {
  const labelled = tiles.filter((tile) => tile.labelled).length;
  section.querySelector("[data-labelled]").textContent =
    `${labelled} of ${plural(tiles.length, "tile")} saved`;
  replace(
    strip,
    tiles.map((tile) =>
      html(
        "button",
        {
          title: tile.name,
          "aria-current": tile === current,
          onclick: reporting(section, () => select(tile)),
        },
        thumbnail(tile),
        tile.labelled && html("span", {}, `✓ ${tile.points.length}`),
      ),
    ),
  );
}

// A thumbnail is fetched when it scrolls into sight. One that fails stays blank, and its tile still opens.
const inSight = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    inSight.unobserve(target);
    fetchBlob(target.dataset.source, { query: { size: THUMBNAIL } }).then(
      (picture) => (target.src = URL.createObjectURL(picture)),
      () => thumbnails.delete(target.dataset.source),
    );
  }
});

function thumbnail(tile) {
  const source = `${address(tile)}/image`;
  if (!thumbnails.has(source)) {
    thumbnails.set(source, html("img", { alt: tile.name, "data-source": source }));
    inSight.observe(thumbnails.get(source));
  }
  return thumbnails.get(source);
}

/** Send the current tile's change, then move to the next tile that waits. The editor is locked meanwhile. */
async function settle(request) {
  const [tile, target] = [current, address(current)];
  editor.inert = true;
  try {
    const saved = await request(target);
    drafts.delete(target);
    tiles = tiles.flatMap((other) => (other.id === tile.id ? (saved ?? []) : other));
    await select(tiles.find(({ labelled }) => !labelled) ?? saved ?? tiles[0]);
  } finally {
    editor.inert = false;
  }
}

const save = reporting(section, async () => {
  const { points, edited } = draftOf(current);
  // A second click on Save must not teach that the next, unread tile is bare.
  if (!points.length && !edited && !confirm("Save this tile as showing no plants?")) return;
  await settle((target) => fetchJson(target, { method: "PUT", json: { points } }));
});

const discard = reporting(section, async () => {
  if (current.labelled && !confirm(`Stop training on ${current.name} and its labels?`)) return;
  await settle(async (target) => void (await fetchBlob(target, { method: "DELETE" })));
});

button("undo").addEventListener("click", () => edit((draft) => draft.undo()));
button("clear").addEventListener("click", () => edit((draft) => draft.clear()));
button("discard").addEventListener("click", discard);
button("save").addEventListener("click", save);

addEventListener("keydown", (event) => {
  const name = { z: "undo", s: "save" }[event.key];
  const editing = editor.checkVisibility() && !editor.inert && !event.target.matches("input");
  if (!name || !(event.ctrlKey || event.metaKey) || !editing) return;
  event.preventDefault();
  button(name).click();
});

addEventListener("beforeunload", (event) => {
  if ([...drafts.values()].some((draft) => draft.edited)) event.preventDefault();
});

opener.addEventListener("submit", (event) => {
  event.preventDefault();
  const hash = `#teach/${opener.elements.model.value}`;
  if (location.hash === hash) dispatchEvent(new Event("hashchange"));
  else location.hash = hash;
});

cutting.addEventListener("submit", (event) => event.preventDefault());

onFiles(
  section,
  reporting(section, async (files) => {
    if (bench.hidden) throw new Error("Open a crop first, so that the tiles have somewhere to go.");
    const target = path`v1/studio/${crop}/tiles`;
    const progress = cutting.querySelector("progress");
    const refusals = [];
    progress.hidden = false;
    for (const [index, file] of files.entries()) {
      const query = { name: file.name, ...Object.fromEntries(new FormData(cutting)) };
      const onProgress = (share) => (progress.value = (index + share) / files.length);
      await fetchJson(target, { body: file, query, onProgress }).catch((error) =>
        refusals.push(`${file.name}: ${error.message}`),
      );
    }
    progress.hidden = true;
    if (current?.labelled && !draftOf(current).edited) current = null;
    await rank();
    if (refusals.length) throw new Error(refusals.join("\n"));
  }),
);
