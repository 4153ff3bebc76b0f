// Shows the page that the address means, and tells it when the warehouse moves on.

import { here, link } from "./address.js";
import { ask } from "./api.js";
import { changedPage } from "./changed.js";
import { closePage } from "./close.js";
import { deliveriesPage, impactPage } from "./deliveries.js";
import { fill, h, keepingFocus, warning } from "./dom.js";
import { followPage } from "./follow.js";
import { lineagePage } from "./lineage.js";
import { missingPage } from "./missing.js";
import { drawSidebar } from "./sidebar.js";
import { tablePage } from "./table.js";

// A page is given its element, and the address with `overview`, `version` and `signal`.
// It may give back `update`, for a new address on the same page, and `check`, for when the warehouse has moved.
const PAGES = {
  "": landingPage, table: tablePage, lineage: lineagePage, deliveries: deliveriesPage, impact: impactPage,
  changed: changedPage, missing: missingPage, follow: followPage, close: closePage,
};
const WATCH_MS = 2000;
const [main, outdated] = ["page", "outdated"].map((id) => document.getElementById(id));
let leaving = new AbortController();
let open = {}; // the page on show: its `id`, the `stamp` of what it read, and what it gave back

async function route({ afresh = false } = {}) {
  try {
    const place = here();
    const id = JSON.stringify([place.page, place.name, place.options.version]);
    if (id === open.id && open.update && !afresh) await open.update(place);
    else await show(place, id);
  } catch (error) {
    if (error.name !== "AbortError") fill(main, warning(error.message), h("p", {}, h("a.action", { href: link("") }, "Back to the tables")));
  }
}

async function show(place, id) {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const before = open.id;
  open = {};
  outdated.hidden = true;
  main.inert = true; // what is on it belongs to the address before
  try {
    const overview = await ask("overview", {}, signal);
    const version = drawSidebar(overview, place);
    open = { stamp: overview.stamp };
    if (!version) throw new Error(`There is no close or replay '${place.options.version}'. Choose a version from the menu.`);
    if (!Object.hasOwn(PAGES, place.page)) throw new Error("There is no such page.");
    const given = await PAGES[place.page](main, { ...place, overview, version, signal });
    signal.throwIfAborted();
    open = { ...open, id, ...given };
    if (id !== before) for (const area of [window, main]) area.scrollTo(0, 0);
  } finally {
    if (!signal.aborted) main.inert = false;
  }
}

// A small table of totals makes the best first click.
function landingPage(element, { version, overview }) {
  if (overview.is_evidence) return location.replace(link("close"));
  const models = version.tables.filter((table) => table.group !== "sources" && table.rows > 5);
  const first = models.sort((a, b) => a.rows - b.rows)[0] ?? version.tables.at(-1);
  if (first) return location.replace(link("table", first.name));
  fill(element, h("h1", {}, "Nothing is built yet"), h("p", {}, "Run `breadcrumbs run`, and the tables will be listed here."));
}

async function followWarehouse() {
  const [page, { signal }] = [open, leaving];
  if (document.hidden || main.inert || (await ask("stamp", {}, signal)) === page.stamp) return;
  const overview = await ask("overview", {}, signal);
  drawSidebar(overview, here());
  if (page.check) await page.check();
  else outdated.hidden = false;
  page.stamp = overview.stamp;
}

async function watch() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, WATCH_MS));
    await followWarehouse().catch((error) => (outdated.hidden &&= error.name === "AbortError"));
  }
}

outdated.querySelector("button").onclick = () => keepingFocus(main, () => route({ afresh: true }));
document.getElementById("skip").onclick = () => main.focus();
addEventListener("popstate", () => keepingFocus(main, route));
route();
watch();
