// The menu: the version, its tables, and the other pages.

import { link } from "./address.js";
import { fill, h, keepingFocus, number, warning } from "./dom.js";

const [nav, menu, toggle] = ["nav", "#menu", "#toggle"].map((selector) => document.querySelector(selector));
const unfold = (isOpen) => (toggle.ariaExpanded = `${isOpen}`);
toggle.onclick = () => unfold(toggle.ariaExpanded !== "true");
addEventListener("popstate", () => unfold(false));

// Gives the version that the address names, if there is one.
export function drawSidebar(overview, { page, name, options }) {
  document.body.classList.toggle("evidence", Boolean(overview.is_evidence));
  const version = overview.versions.find((one) => one.schema === options.version);
  const entry = (to, table, ...content) => h("a", { href: link(to, table), "aria-current": page === to && (!table || table === name) && "page" }, content);
  const item = (table) => entry("table", table.name, h("span", { title: table.name }, table.name), standing(table));

  function choose({ target }) {
    const chosen = overview.versions[target.selectedIndex - (version ? 0 : 1)];
    const hasTable = chosen.tables.some((table) => table.name === name);
    const stays = ["lineage", "deliveries", "impact"].includes(page) || (page === "close" && chosen.kind === "close");
    location.hash = link(stays ? page : hasTable ? "table" : "", stays || hasTable ? name : "", { version: chosen.schema });
  }

  keepingFocus(nav, () => fill(menu,
    h("select", { "aria-label": "Version", onchange: choose },
      !version && h("option", { disabled: true, selected: true }, "Choose a version"),
      overview.versions.map((one) => h("option", { value: one.schema, selected: one === version }, one.label))),
    version?.kind === "close" && entry("close", "", "Sign-off and evidence"),
    entry("lineage", "", "Lineage"), entry("deliveries", "", "Deliveries", overview.held > 0 && h("span.badge.held", {}, `${overview.held} held`)),
    [...Map.groupBy(version?.tables ?? [], (table) => table.group)].map(([group, tables]) => [h("h2", {}, group), tables.map(item)]),
    h("footer", {}, `${overview.project} · ${overview.target}`, h("br"), `Personal data is ${overview.masked ? "masked" : "shown"}`)));
  nav.querySelector(".brand").href = link("");
  fill(document.getElementById("context"),
    version?.schema && h("div.version", {}, version.label),
    overview.fault && warning("The project's files cannot be parsed, so the last version that could be is used. ", overview.fault));
  return version;
}

function standing({ failed, stale, rows }) {
  if (failed) return h("span.badge.refused", {}, "failed");
  return stale ? h("span.badge.held", {}, "stale") : h("small", {}, number(rows));
}
