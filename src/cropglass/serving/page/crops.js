// The choice of a counter. It starts empty: there is no default crop to be silently wrong about.

import { offer } from "./elements.js";

/** Offer the counters in a form's `model` field, and describe whichever is chosen. */
export function offerCounters(form, cards) {
  const select = form.elements.model;
  const counters = cards.filter((card) => card.kind === "counter");
  const choices = counters.map(({ name, simulated }) => [name, simulated ? `${name} (simulated)` : name]);
  offer(select, [["", "Choose…"], ...choices]);
  select.oninput = () => {
    form.querySelector("[data-about]").textContent =
      counters.find(({ name }) => name === select.value)?.summary ?? "";
  };
  select.oninput();
}
