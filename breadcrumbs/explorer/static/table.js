// One table: its rows with their capsules, sorted and filtered in the warehouse.

import { change, here, link } from "./address.js";
import { downloadButton } from "./answers.js";
import { ask } from "./api.js";
import { counted, figure, fill, h, pager, tagLink, TYPING, warning } from "./dom.js";
import { openExplanation } from "./explanation.js";

const NO_CELL = { column: "", row: "", duplicate: "", was: "" };
const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

export async function tablePage(main, { name: table, options: { version }, signal }) {
  const [heading, notices, head, body, foot] = ["header", "div", "thead", "tbody", "div.foot"].map((tag) => h(tag));
  let shown, asked, loading, explained;
  let current = new AbortController(); // aborted when the rows on the page are no longer the table's
  const go = (options, filters) => change(options, { filters, columns: shown.columns });

  async function update({ options: { sort = "", descending = "", offset = "", column, row, duplicate, was }, filters }) {
    const choice = { table, version, sort, descending, offset, filters };
    if (JSON.stringify(choice) !== JSON.stringify(asked)) await load(choice);
    explain(column && row && { column, row, duplicate, was });
  }

  async function load(choice) {
    loading?.abort();
    loading = new AbortController();
    const mine = AbortSignal.any([signal, loading.signal]);
    asked = null;
    // A filter that cannot be read leaves the headings, so that it can be mended.
    const found = await ask("rows", choice, mine).catch(async (error) => ({ ...(await ask("table", { table, version }, mine)), error }));
    if (found.generation !== shown?.generation || current.signal.aborted) {
      current.abort();
      current = new AbortController();
      fill(head, headings(found.columns));
    }
    [shown, asked] = [found, choice];
    change({}, { columns: shown.columns, replace: true });
    draw();
  }

  function draw() {
    const offset = Number(asked.offset);
    fill(heading, about(shown));
    fill(notices,
      shown.stale && warning(`This table is stale: ${shown.stale}. Its cells have no lineage until it is built again.`),
      shown.error && warning(shown.error.message, " ", h("button", { onclick: () => go({ sort: "", descending: "", offset: "" }, {}) }, "Show all rows")),
      !shown.stale && !shown.error && h("p.hint", {}, "Click any cell to see the source cells that made it."));
    for (const cell of head.querySelectorAll("th[data-column]")) {
      const { column } = cell.dataset;
      const input = cell.querySelector("input");
      const typed = Object.hasOwn(asked.filters, column) && !input.disabled ? asked.filters[column] : "";
      cell.ariaSort = column !== asked.sort ? null : asked.descending ? "descending" : "ascending";
      if (typed !== input.defaultValue) input.value = input.defaultValue = typed;
    }
    fill(body, shown.rows?.map((row) => h("tr", {}, row.cells.map((_, place) => cellOf(row, place)), h("td", {}, followLink(row), capsuleOf(row)))));
    body.querySelector("td.cell button")?.removeAttribute("tabindex");
    fill(foot, shown.rows && [
      pager(offset, shown.page_size, shown.count, "row", (to) => go({ offset: to })),
      downloadButton("Export CSV", "rows_csv", () => ({ ...asked, generation: shown.generation }), signal),
    ]);
  }

  function headings(columns) {
    const sortBy = (sort) => go({ sort, descending: here().options.sort === sort && !here().options.descending && "1", offset: "" });
    return h("tr", {},
      columns.map(({ name, type, masked, is_number }) =>
        h(`th.${is_number ? "number" : ""}`, { "data-column": name, scope: "col" },
          h("button.sort", { disabled: masked, title: type, onclick: () => sortBy(name) }, name.split(/(?<=_)/).map((word) => [word, h("wbr")])),
          h("input", {
            type: "search", size: 1, disabled: masked, autocomplete: "off", "aria-label": `Filter ${name}`, title: TYPING,
            placeholder: masked ? "masked" : "filter",
            onchange: ({ target }) => go({ offset: "" }, { ...here().filters, [name]: target.value }),
          }))),
      h("th", { scope: "col" }, "trace"));
  }

  function cellOf(row, place) {
    const { name, masked, personal, is_number } = shown.columns[place];
    const value = row.cells[place];
    const onclick = () => go({ column: name, row: row.token, duplicate: row.copy, was: is_number && !personal && Number.isFinite(Number(value)) && value });
    return h(`td.cell.${is_number ? "number" : ""}`, {},
      h(`button.${value == null ? "absent" : ""}`, { onclick, tabindex: -1 }, masked ? "•••••" : figure(value, name, is_number)));
  }

  function followLink(row) {
    return ["source", "seed"].includes(shown.kind) && h("a.action", { href: link("follow", table, { row: row.token }) }, "Where did it go?");
  }

  function explain(cell) {
    const id = cell ? JSON.stringify(cell) : undefined;
    if (id === explained?.id) return;
    explained?.close();
    explained = cell && {
      id,
      close: openExplanation({ table, version, generation: shown.generation, ...cell },
        { signal, outdated: current.signal, onClose: () => go(NO_CELL), onRebuilt: check }),
    };
  }

  async function check() {
    const read = shown.generation;
    if (current.signal.aborted || (await ask("generation", { table, version }, signal)) === read || shown.generation !== read) return;
    current.abort();
    for (const button of body.querySelectorAll("td.cell button")) button.disabled = true;
    const again = () => load(asked).catch((error) => signal.aborted || fill(notices, warning(error.message)));
    fill(notices, warning("This page is out of date: the table, or what it is made from, has changed. ", h("button", { onclick: again }, "Show its new rows")));
  }

  body.onkeydown = moveFocus;
  await update(here());
  fill(main, heading, notices, h("div.scroll", {}, h("table.rows", { "aria-label": table }, head, body)), foot);
  return { update, check };
}

function about({ name, materialized, stale, verified_for, sql, sql_is_masked, built_by }) {
  return [
    h("h1", {}, name, h("span.badge", {}, materialized),
      h("span.actions", {},
        h("a.action", { href: link("missing", name) }, "Why is a row missing?"),
        h("a.action", { href: link("lineage", name) }, "Who depends on it?"))),
    h("p", {}, stale ? "Last verified for " : "Verified for ", verified_for.length ? verified_for.map(tagLink) : "no snapshot"),
    (sql || sql_is_masked) && h("details", {}, h("summary", {}, `SQL of the run ${built_by}`),
      sql_is_masked && h("p.hint", {}, sql ? "Comments, and constants that may be personal or secret, are hidden." : "It is hidden, since it may hold a personal value."),
      sql && h("pre", {}, sql.trim())),
  ];
}

// The cells are one stop for Tab, and the arrow keys move among them.
function moveFocus(event) {
  const cell = event.target.closest("td.cell");
  if (!cell || !STEPS[event.key]) return;
  const [down, right] = STEPS[event.key];
  const next = event.currentTarget.rows[cell.parentElement.sectionRowIndex + down]?.cells[cell.cellIndex + right];
  if (!next?.matches(".cell")) return;
  event.preventDefault();
  event.target.tabIndex = -1;
  next.firstChild.tabIndex = 0;
  next.firstChild.focus();
}

function capsuleOf({ capsule }) {
  if (!capsule?.src_set) return h("span.absent", {}, "none");
  const { run_id, code_ref, version, ts } = capsule.build;
  const card = h("div.capsule", { popover: true },
    h("h2", {}, "Snapshots"), capsule.src_set.map(tagLink),
    h("h2", {}, "Steps"), h("ol", {}, capsule.ops.map((op) => h("li", {}, op))),
    h("h2", {}, "Build"), h("pre", {}, `run_id    ${run_id}\ncode_ref  ${code_ref}\nversion   ${version}\nts        ${ts} UTC\nprov_hash ${capsule.prov_hash}`));
  const dot = h("i");
  dot.style.background = `hsl(${parseInt(capsule.prov_hash.slice(0, 4), 16) % 360} 60% 50%)`;
  const button = h("button.trace", { title: `Show this row's capsule: ${counted(capsule.ops.length, "step")}` }, dot, capsule.prov_hash.slice(0, 7));
  button.popoverTargetElement = card;
  return [button, card];
}
