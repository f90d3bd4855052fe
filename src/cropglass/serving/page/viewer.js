// An image that zooms and pans by mouse or fingers, under an overlay drawn in the image's own pixels.

import { fetchBlob } from "./api.js";
import { html, replace, svg } from "./elements.js";

const MAX_ZOOM = 40;
const TAP_SLOP = 6; // screen pixels that a tap may wander before it is a drag

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** A file as the browser can show it. Only for JPEG do all browsers and the server agree on which way is up. */
export async function displayable(file, signal) {
  const [first, second] = new Uint8Array(await file.slice(0, 2).arrayBuffer());
  if (first === 0xff && second === 0xd8) return new Blob([file], { type: "image/jpeg" });
  return fetchBlob("v1/preview", { body: file, signal });
}

/** Dots that shrink where they would crowd. One path draws them all, which stays quick with thousands. */
export function marks(points) {
  const d = points.map(([x, y]) => `M${x} ${y}h0`).join("");
  const style = `--spacing: ${spacing(points)}`;
  return svg(
    "g",
    { class: "marks", style },
    svg("path", { class: "rim", d }),
    svg("path", { class: "core", d }),
  );
}

/** The median distance from the first few points to their nearest neighbours. */
function spacing(points) {
  const nearest = ([x, y]) =>
    points.reduce((least, other) => Math.min(least, Math.hypot(other[0] - x, other[1] - y) || least), 1e4);
  const distances = points
    .slice(0, 31)
    .map(nearest)
    .sort((a, b) => a - b);
  return distances[distances.length >> 1] ?? 0;
}

export class Viewer {
  #image = svg("image", { preserveAspectRatio: "none" });
  #overlay = svg("g");
  #canvas = svg(
    "svg",
    { role: "img", "aria-label": "The image and what was found in it" },
    this.#image,
    this.#overlay,
  );
  #size = { width: 1, height: 1 };
  #view = { x: 0, y: 0, zoom: 1 };
  #pointers = new Map();
  #travel = 0;

  /** `onTap(x, y, unit)` gets a point in the image, and the image pixels that one screen pixel spans. */
  constructor(frame, onTap = () => {}) {
    const button = (text, label, factor) =>
      html("button", { "aria-label": label, onclick: () => this.#zoom(factor) }, text);
    replace(
      frame,
      this.#canvas,
      html("div", { class: "zoom" }, button("−", "Zoom out", 1 / 1.6), button("+", "Zoom in", 1.6)),
    );
    new ResizeObserver(() => this.#render()).observe(this.#canvas);

    this.#canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && this.#view.zoom === 1) return; // the page scrolls
      event.preventDefault();
      this.#zoom(Math.exp(-clamp(event.deltaY, -30, 30) / 120), this.#locate(event));
    });
    this.#canvas.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      this.#travel = this.#pointers.size ? Infinity : 0;
      this.#pointers.set(event.pointerId, event);
      this.#canvas.setPointerCapture(event.pointerId);
    });
    this.#canvas.addEventListener("pointermove", (event) => this.#drag(event));
    this.#canvas.addEventListener("pointercancel", (event) => this.#pointers.delete(event.pointerId));
    this.#canvas.addEventListener("pointerup", (event) => {
      if (!this.#pointers.delete(event.pointerId) || this.#travel > TAP_SLOP) return;
      const { x, y } = this.#locate(event);
      if (x >= 0 && y >= 0 && x < this.#size.width && y < this.#size.height) onTap(x, y, this.#unit);
    });
  }

  /** Show a picture, which may be a reduced copy, as an image of this size. */
  show(picture, { width, height }) {
    URL.revokeObjectURL(this.#image.getAttribute("href"));
    this.#image.setAttribute("href", URL.createObjectURL(picture));
    this.#image.setAttribute("width", width);
    this.#image.setAttribute("height", height);
    this.#size = { width, height };
    this.#view = { x: 0, y: 0, zoom: 1 };
    this.draw();
    this.#render();
  }

  draw(...shapes) {
    replace(this.#overlay, shapes);
  }

  get #unit() {
    return 1 / (this.#canvas.getScreenCTM()?.a || 1);
  }

  #locate({ clientX, clientY }) {
    return new DOMPoint(clientX, clientY).matrixTransform(this.#canvas.getScreenCTM().inverse());
  }

  #drag(event) {
    const before = this.#pointers.get(event.pointerId);
    if (!before) return;
    this.#pointers.set(event.pointerId, event);
    const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    this.#travel += apart(event, before);
    const other = [...this.#pointers.values()].find((pointer) => pointer !== event);
    if (other) return this.#zoom(apart(event, other) / (apart(before, other) || 1), this.#locate(other));
    this.#view.x -= (event.clientX - before.clientX) * this.#unit;
    this.#view.y -= (event.clientY - before.clientY) * this.#unit;
    this.#render();
  }

  /** Zoom by a factor, keeping one point of the image (by default the middle of the view) where it is. */
  #zoom(factor, fixed) {
    const { x, y, zoom } = this.#view;
    fixed ??= { x: x + this.#size.width / zoom / 2, y: y + this.#size.height / zoom / 2 };
    const next = clamp(zoom * factor, 1, MAX_ZOOM);
    this.#view = {
      x: fixed.x - ((fixed.x - x) * zoom) / next,
      y: fixed.y - ((fixed.y - y) * zoom) / next,
      zoom: next,
    };
    this.#render();
  }

  #render() {
    const view = this.#view;
    const [width, height] = [this.#size.width / view.zoom, this.#size.height / view.zoom];
    view.x = clamp(view.x, 0, this.#size.width - width);
    view.y = clamp(view.y, 0, this.#size.height - height);
    this.#canvas.setAttribute("viewBox", `${view.x} ${view.y} ${width} ${height}`);
    this.#canvas.classList.toggle("zoomed", view.zoom > 1);
    this.#canvas.style.setProperty("--unit", this.#unit);
  }
}
