// One table: its rows with their capsules, sorted and filtered in the warehouse.

import { ask } from "./api.js";
import { counted, fill, h, link, pager, tagLink, warning } from "./dom.js";
import { openExplanation } from "./explanation.js";

const NUMERIC = /^(u?(tiny|small|big|huge)?int(eger)?|decimal.*|double|float)$/i;
const WATCH_MS = 2000;

export async function tablePage(main, table, { version = "" }, signal) {
  const view = { sort: "", descending: false, offset: 0, filters: {} };
  const [heading, notices, head, body, foot] = ["header", "div", "thead", "tbody", "div"].map((tag) => h(tag));
  let shown, loading, current; // `current` is aborted when the rows on the page are no longer the table's

  async function load(changes = {}) {
    Object.assign(view, { offset: 0 }, changes);
    loading?.abort();
    const mine = (loading = new AbortController());
    try {
      const filters = JSON.stringify(view.filters);
      const found = await ask("rows", { table, version, ...view, filters }, AbortSignal.any([signal, mine.signal]));
      if (found.generation !== shown?.generation) {
        current?.abort();
        current = new AbortController();
        fill(head, headings(found.columns));
      }
      shown = found;
      draw();
    } catch (error) {
      if (!shown) throw error;
      if (!mine.signal.aborted) fill(notices, warning(error.message));
    }
  }

  function draw() {
    fill(heading,
      h("h1", {}, shown.name, h("span.badge", {}, shown.materialized), h("a.aside", { href: link("lineage", table) }, "Who depends on it?")),
      h("p", {}, shown.stale ? "Last verified for " : "Verified for ", shown.verified_for.length ? shown.verified_for.map(tagLink) : "no snapshot"),
      shown.sql && h("details", {}, h("summary", {}, `SQL of the run ${shown.built_by}`), h("pre", {}, shown.sql.trim())));
    fill(notices,
      shown.stale && warning(`This table is stale: ${shown.stale}. Its cells have no lineage until it is built again.`),
      !shown.stale && h("p.hint", {}, "Click any cell to see the source cells that made it."));
    for (const cell of head.querySelectorAll("th[data-column]")) {
      cell.ariaSort = cell.dataset.column !== view.sort ? null : view.descending ? "descending" : "ascending";
    }
    fill(body, shown.rows.map((row) => h("tr", {}, row.cells.map((_, place) => cellOf(row, place)), capsuleOf(row))));
    fill(foot, pager(view.offset, shown.page_size, shown.count, "row", (offset) => load({ offset })));
  }

  function headings(columns) {
    const sortBy = (sort) => load({ sort, descending: view.sort === sort && !view.descending });
    const filterBy = (name, text) => {
      const filters = Object.entries({ ...view.filters, [name]: text }).filter(([, value]) => value);
      load({ filters: Object.fromEntries(filters) });
    };
    return h("tr", {},
      columns.map(({ name, type, masked }) =>
        h(`th.${NUMERIC.test(type) ? "number" : ""}`, { "data-column": name },
          h("button.sort", { disabled: masked, title: type, onclick: () => sortBy(name) }, name),
          h("input", {
            type: "search", size: 1, disabled: masked, value: view.filters[name], "aria-label": `Filter ${name}`,
            placeholder: masked ? "masked" : "filter", title: "Text to contain, or =, >, >=, <, <= and a value, or =null",
            onchange: (event) => filterBy(name, event.target.value),
          }))),
      h("th", {}, "trace"));
  }

  function cellOf(row, place) {
    const { name, type, masked } = shown.columns[place];
    const value = row.cells[place];
    const cell = { table, version, column: name, row: row.token, duplicate: row.copy, generation: shown.generation };
    const explain = (event) => openExplanation(cell, event.currentTarget, AbortSignal.any([signal, current.signal]), rebuilt);
    return h(`td.cell.${NUMERIC.test(type) ? "number" : ""}`, {},
      h(`button.${value == null ? "absent" : ""}`, { onclick: explain }, masked ? "•••••" : (value ?? "NULL")));
  }

  function rebuilt() {
    current.abort();
    for (const button of body.querySelectorAll("td.cell button")) button.disabled = true;
    fill(notices, warning("This table has been rebuilt since it was read. ", h("button", { onclick: () => ((shown = null), load()) }, "Show its new rows")));
  }

  async function watch() {
    while (!signal.aborted) {
      await new Promise((resolve) => setTimeout(resolve, WATCH_MS));
      if (document.hidden || !shown || current.signal.aborted) continue;
      const read = shown.generation;
      const now = await ask("generation", { table, version }, signal).catch(() => read);
      if (now !== read && shown?.generation === read) rebuilt();
    }
  }

  await load();
  fill(main, heading, notices, h("div.scroll", {}, h("table.rows", {}, head, body)), foot);
  watch();
}

function capsuleOf({ capsule }) {
  if (!capsule?.src_set) return h("td", {}, h("span.absent", {}, "none"));
  const { run_id, code_ref, version, ts } = capsule.build;
  const card = h("div.capsule", { popover: true },
    h("h2", {}, "Snapshots"), capsule.src_set.map(tagLink),
    h("h2", {}, "Steps"), h("ol", {}, capsule.ops.map((op) => h("li", {}, op))),
    h("h2", {}, "Build"), h("pre", {}, `run_id    ${run_id}\ncode_ref  ${code_ref}\nversion   ${version}\nts        ${ts} UTC\nprov_hash ${capsule.prov_hash}`));
  const dot = h("i");
  dot.style.background = `hsl(${parseInt(capsule.prov_hash.slice(0, 4), 16) % 360} 60% 50%)`;
  const button = h("button.trace", { title: "Show this row's capsule" }, dot, `${capsule.prov_hash.slice(0, 7)} · ${counted(capsule.ops.length, "step")}`);
  button.popoverTargetElement = card;
  return h("td", {}, button, card);
}
