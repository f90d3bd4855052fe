// Building the page. Text only ever enters as text nodes, so a file or block name can never become markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  return replace(node, ...children);
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replace a node's children. Lists are flattened, and what is absent (null, false or "") is left out. */
export function replace(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });
export const moment = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const percent = (share) => `${number(100 * share)}%`;
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const badge = (state) => html("span", { class: `badge ${state}` }, state.replaceAll("_", " "));
export const hint = (text) => html("p", { class: "hint" }, text);
export const warning = (text) => html("p", { class: "warning" }, text);

/** The rows of a <dl>, from {term: value}, without the values that are absent. */
export const facts = (terms) =>
  Object.entries(terms).map(([term, value]) => value && [html("dt", {}, term), html("dd", {}, value)]);

/** Give a <select> these [value, text] choices, keeping the present one if it is still among them. */
export function offer(select, choices) {
  const chosen = select.value;
  replace(
    select,
    choices.map(([value, text]) => html("option", { value }, text)),
  );
  if (choices.some(([value]) => value === chosen)) select.value = chosen;
}

/** Call `receive` with the files that are chosen in a section, or dropped anywhere on it. */
export function onFiles(section, receive) {
  section.addEventListener("change", ({ target: input }) => {
    if (input.type !== "file") return;
    const files = [...input.files];
    input.value = ""; // or choosing the same file again would do nothing
    if (files.length) receive(files);
  });
  section.addEventListener("dragover", () => section.classList.add("dragging"));
  section.addEventListener("dragleave", () => section.classList.remove("dragging"));
  section.addEventListener("drop", (event) => {
    section.classList.remove("dragging");
    if (event.dataTransfer.files.length) receive([...event.dataTransfer.files]);
  });
}

/** Wrap an action so that its section looks busy while it runs, and shows why if it fails. */
export function reporting(section, action) {
  const problem = section.querySelector(":scope > .problem");
  return async (...values) => {
    problem.hidden = true;
    section.ariaBusy = "true";
    try {
      await action(...values);
    } catch (error) {
      if (error.name === "AbortError") return; // a newer request has taken over
      problem.textContent = error.message;
      problem.hidden = false;
      problem.scrollIntoView({ block: "nearest" });
    }
    section.ariaBusy = "false";
  };
}
