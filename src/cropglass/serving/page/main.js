// Shows the view that the address names, such as #count or #teach/pineapple.

import { fetchJson } from "./api.js";
import * as count from "./count.js";
import * as diagnose from "./diagnose.js";
import { reporting } from "./elements.js";
import * as field from "./field.js";
import { askForKey } from "./key.js";
import * as teach from "./teach.js";

const views = { count, diagnose, field, teach };

function route() {
  const [wanted, subject] = location.hash.slice(1).split("/");
  const name = Object.hasOwn(views, wanted) ? wanted : "count";
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== name;
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  // The models are listed afresh each time, since one may have been promoted meanwhile.
  reporting(document.getElementById(name), async () =>
    views[name].open(await fetchJson("v1/models"), subject),
  )();
}

document.querySelector("#change-key").addEventListener("click", async () => {
  if (
    await askForKey(
      "Teaching needs an admin key; any key will do for the rest. Leave it empty to forget yours.",
    )
  )
    route();
});

// A file that is dropped beside its target must not take the page's place.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
addEventListener("hashchange", () => {
  scrollTo(0, 0);
  route();
});
route();
