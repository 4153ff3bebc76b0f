// Deliveries on both timelines, and what one snapshot did.

import { ask } from "./api.js";
import { fill, grid, h, link, number, pager, tagLink, warning } from "./dom.js";
import { notifyTable } from "./lineage.js";

const instant = (text) => text.slice(0, 19).replace("T", " ");
const status = (one) => [h(`span.badge.${one.status}`, {}, one.kind === "restatement" ? "restated" : one.status), one.in_use && h("span.badge", {}, "in use")];

export async function deliveriesPage(main, _name, _options, signal) {
  const all = await ask("deliveries", {}, signal);
  const columns = {
    snapshot: (one) => tagLink(one.tag),
    status,
    "true from": (one) => one.date,
    "known at (UTC)": (one) => instant(one.known_at),
    ...Object.fromEntries(["source", "good", "quarantined", "dropped", "added", "changed", "removed"].map((name) => [`#${name}`, (one) => number(one[name])])),
    note: (one) => [one.reason, one.who && `${one.who}: ${one.why}`].filter(Boolean).join(" · "),
  };
  const byDataset = all.toSorted((a, b) => a.dataset.localeCompare(b.dataset) || b.known_at.localeCompare(a.known_at));
  fill(main, h("h1", {}, "Deliveries"),
    all.length ? [timelines(all.filter((one) => one.date)), h("div.scroll", {}, grid(columns, byDataset))] : h("p", {}, "Nothing has been delivered."));
}

// For each dataset, a line from when a delivery was true to when it became known. A late one crosses the others.
function timelines(all) {
  const [left, right, rowHeight] = [170, 1080, 52];
  const spread = (values) => {
    const sorted = [...new Set(values)].sort();
    return { sorted, x: (value) => left + ((sorted.indexOf(value) + 0.5) / sorted.length) * (right - left) };
  };
  const [dates, known] = [spread(all.map((one) => one.date)), spread(all.map((one) => one.known_at))];
  const datasets = [...Map.groupBy(all, (one) => one.dataset)];
  const labelEvery = Math.ceil(dates.sorted.length / 10);
  return h("svg:svg.timelines", { viewBox: `0 0 1200 ${datasets.length * rowHeight + 24}`, role: "img", "aria-label": "Reporting dates against order of arrival" },
    dates.sorted.map((date, place) => place % labelEvery === 0 && h("svg:text.middle", { x: dates.x(date), y: 12 }, date)),
    datasets.map(([dataset, found], row) => {
      const [top, bottom] = [row * rowHeight + 30, row * rowHeight + 58];
      return [
        h("svg:text.name", { x: 0, y: top + 18 }, dataset),
        [[top, "true from"], [bottom, "order of arrival"]].map(([y, text]) => [h("svg:line", { x1: left, x2: right, y1: y, y2: y }), h("svg:text", { x: right + 10, y: y + 4 }, text)]),
        found.map((one) => h(`svg:a.${one.status}`, { href: link("impact", one.tag) },
          h("svg:title", {}, `${one.tag}: ${one.status}, known at ${instant(one.known_at)}`),
          h("svg:path", { d: `M${dates.x(one.date)},${top} L${known.x(one.known_at)},${bottom}` }),
          h("svg:circle", { cx: dates.x(one.date), cy: top, r: 5 }), h("svg:circle", { cx: known.x(one.known_at), cy: bottom, r: 3.5 }))),
      ];
    }));
}

export async function impactPage(main, tag, _options, signal) {
  const [impact, all] = await Promise.all([ask("impact", { tag }, signal), ask("deliveries", {}, signal)]);
  const delivery = all.find((one) => one.tag === tag);
  const quarantine = h("section");
  const figure = (name) => h("div.figure", {}, h("b", {}, number(delivery[name])), name);
  const columns = {
    model: (one) => h("a", { href: link("table", one.name) }, one.name),
    action: (one) => one.action && h(`span.badge.${one.action}`, {}, one.action),
    ...Object.fromEntries(["used", "added", "changed", "removed"].map((name) => [`#rows ${name}`, (one) => number(one[`rows_${name}`]) || "–"])),
    why: (one) => one.reason,
  };
  const together = [...new Set(impact.models.flatMap((one) => one.together_with))];

  async function listQuarantine(offset) {
    const found = await ask("quarantine", { tag, offset }, signal);
    const record = (one) => (found.masked ? h("span.absent", {}, "masked") : h("code", {}, one.record));
    fill(quarantine, h("h2", {}, "Quarantine"),
      grid({ file: (one) => one.file, "#line": (one) => one.line, reasons: (one) => one.reasons.join("; "), record }, found.rows),
      pager(offset, found.page_size, found.count, "record", listQuarantine));
  }

  if (delivery?.quarantined) await listQuarantine(0);
  fill(main, h("div.flow", {},
    h("h1", {}, tag, delivery && status(delivery)),
    delivery?.reason && warning(delivery.reason),
    delivery && h("div.figures", {}, ["source", "good", "quarantined", "dropped", "added", "changed", "removed"].map(figure)),
    h("h2", {}, "What it did to each model"), grid(columns, impact.models),
    h("p.hint", {}, "A dash was not counted: a view stores no rows, and a large table is not compared when it is rebuilt."),
    together.length > 0 && h("p", {}, "These counts are shared with what was new in the same run: ", together.map(tagLink)),
    h("h2", {}, "Whom to tell"), notifyTable(impact.consumers), h("p.hint", {}, "Only registered consumers are known."),
    quarantine));
}
