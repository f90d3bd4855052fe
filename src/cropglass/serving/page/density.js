// The density map as a yellow-to-red overlay.

import { svg } from "./elements.js";

/** An <image> that covers the density's grid of cells, clipped to the image that was counted. */
export function densityOverlay({ density: { rows, columns, cell, data }, width, height }) {
  const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
  const units = new Uint16Array(bytes.buffer);
  // Red is set by the densest cells but for a few, so that one clump does not turn the rest pale.
  const occupied = units.filter(Boolean).sort();
  const red = occupied[Math.floor(0.99 * occupied.length)] ?? 1;

  const pixels = new ImageData(columns, rows);
  units.forEach((unit, index) => {
    const level = Math.min(unit / red, 1);
    pixels.data.set(
      [255 - 30 * level, 235 - 215 * level, 60 - 40 * level, 190 * Math.min(1, 3 * level)],
      4 * index,
    );
  });
  const canvas = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
  canvas.getContext("2d").putImageData(pixels, 0, 0);

  const grid = { width: columns * cell[0], height: rows * cell[1], preserveAspectRatio: "none" };
  return svg("svg", { class: "density", width, height }, svg("image", { href: canvas.toDataURL(), ...grid }));
}
