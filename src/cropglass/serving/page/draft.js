// The points of one tile while they are edited, with every step kept for undo.

export class Draft {
  #steps;

  constructor(points) {
    this.#steps = [points];
  }

  get points() {
    return this.#steps.at(-1);
  }

  get edited() {
    return this.#steps.length > 1;
  }

  /** Remove the nearest point within `reach` of (x, y), or else add one there. */
  toggle(x, y, reach) {
    const distances = this.points.map((point) => Math.hypot(point[0] - x, point[1] - y));
    const least = distances.reduce((a, b) => Math.min(a, b), reach);
    const nearest = distances.indexOf(least);
    this.#steps.push(nearest < 0 ? [...this.points, [x, y]] : this.points.toSpliced(nearest, 1));
  }

  clear() {
    this.#steps.push([]);
  }

  undo() {
    if (this.edited) this.#steps.pop();
  }
}
