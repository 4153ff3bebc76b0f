// The list of tables, and which page the address means.

import { ask } from "./api.js";
import { deliveriesPage, impactPage } from "./deliveries.js";
import { fill, h, link, number, warning } from "./dom.js";
import { lineagePage } from "./lineage.js";
import { tablePage } from "./table.js";

const PAGES = { table: tablePage, lineage: lineagePage, deliveries: deliveriesPage, impact: impactPage };
let leaving = new AbortController();

async function route() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const main = document.getElementById("page");
  try {
    const [path, query] = location.hash.slice(2).split("?");
    const [page, name = ""] = path.split("/").map(decodeURIComponent);
    const options = Object.fromEntries(new URLSearchParams(query));
    const overview = await ask("overview", {}, signal);
    const version = overview.versions.find((one) => one.schema === (options.version ?? "")) ?? overview.versions[0];
    listTables(overview, version, page, name);
    if (Object.hasOwn(PAGES, page)) await PAGES[page](main, name, options, signal);
    else if (version.tables.length) location.replace(link("table", landingTable(version), options));
    else fill(main, h("h1", {}, "Nothing is built yet"), h("p", {}, "Run `breadcrumbs run`, then load this page again."));
  } catch (error) {
    if (!signal.aborted) fill(main, warning(error.message));
  }
}

// A small table of totals makes the best first click.
function landingTable(version) {
  const models = version.tables.filter((table) => table.group !== "sources" && table.rows > 5);
  return (models.sort((a, b) => a.rows - b.rows)[0] ?? version.tables.at(-1)).name;
}

function listTables(overview, version, page, name) {
  const choose = (event) => (location.hash = link(page === "table" ? page : "", name, { version: event.target.value }));
  const item = (table) =>
    h("a", { href: link("table", table.name, { version: version.schema }), "aria-current": page === "table" && table.name === name && "page" },
      h("span", {}, table.name), table.stale ? h("span.badge.held", {}, "stale") : h("small", {}, number(table.rows)));
  const groups = [...new Set(version.tables.map((table) => table.group))];
  fill(document.getElementById("tables"),
    h("select", { "aria-label": "Version", onchange: choose },
      overview.versions.map((one) => h("option", { value: one.schema, selected: one === version }, one.label))),
    groups.map((group) => [h("h2", {}, group), version.tables.filter((table) => table.group === group).map(item)]));
  for (const other of document.querySelectorAll("nav > a:not(.brand)")) other.ariaCurrent = other.hash === `#/${page}` ? "page" : null;
  fill(document.getElementById("about"), `${overview.project} · ${overview.target}`, h("br"), `Personal data is ${overview.masked ? "masked" : "shown"}`);
}

addEventListener("hashchange", route);
route();
