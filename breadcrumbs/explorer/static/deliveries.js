// Deliveries on both timelines, and what one snapshot did.

import { change, link } from "./address.js";
import { orWarning } from "./answers.js";
import { ask } from "./api.js";
import { fill, grid, h, instant, number, pager, tableLink, tagLink, warning } from "./dom.js";
import { notifyTable } from "./lineage.js";

const COUNTS = ["source", "good", "quarantined", "dropped", "added", "changed", "removed"];
const status = (one) => [h(`span.badge.${one.status}`, {}, one.kind === "restatement" ? "restated" : one.status), one.in_use && h("span.badge", {}, "in use")];
const note = (one) => [one.reason, one.who && `${one.who}: ${one.why}`].filter(Boolean).join(" · ");

export async function deliveriesPage(main, { options: { version }, signal }) {
  const all = await ask("deliveries", { version }, signal);
  const columns = {
    snapshot: (one) => [tagLink(one.tag), h("small.note", {}, note(one))],
    status,
    "known at (UTC)": (one) => instant(one.known_at),
    ...Object.fromEntries(COUNTS.map((name) => [`#${name}`, (one) => number(one[name])])),
  };
  const byDataset = all.toSorted((a, b) => a.dataset.localeCompare(b.dataset) || b.known_at.localeCompare(a.known_at));
  fill(main, h("div.flow", {}, h("h1", {}, "Deliveries"),
    version && h("p.hint", {}, "These are all that are known today. Those in use are the ones that this version was built from."),
    all.length ? [timelines(all.filter((one) => one.date)), grid(columns, byDataset)] : h("p", {}, "Nothing has been delivered.")));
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
        found.map((one) => h(`svg:a.${one.status}`, { href: link("impact", one.tag), tabindex: -1 },
          h("svg:title", {}, `${one.tag}: ${one.status}, known at ${instant(one.known_at)}`),
          h("svg:path", { d: `M${dates.x(one.date)},${top} L${known.x(one.known_at)},${bottom}` }),
          h("svg:circle", { cx: dates.x(one.date), cy: top, r: 5 }), h("svg:circle", { cx: known.x(one.known_at), cy: bottom, r: 3.5 }))),
      ];
    }));
}

export async function impactPage(main, { name: tag, options: { version, offset }, signal }) {
  // What it did needs the lineage, which a broken working copy may not give. The delivery itself is shown regardless.
  const [effects, all] = await Promise.all([orWarning(ask("impact", { tag }, signal), listEffects), ask("deliveries", { version }, signal)]);
  const delivery = all.find((one) => one.tag === tag);
  const quarantine = delivery?.quarantined > 0 && (await ask("quarantine", { tag, offset }, signal));
  const figure = (name) => h("div.figure", {}, h("b", {}, number(delivery[name])), name);
  fill(main, h("div.flow", {},
    h("h1", {}, tag, delivery && status(delivery)),
    delivery && [
      delivery.status === "loaded" ? h("p", {}, note(delivery)) : warning(`It is ${delivery.status}, so none of it is in force. `, note(delivery)),
      h("div.figures", {}, COUNTS.map(figure)),
    ],
    quarantine && listQuarantine(delivery, quarantine, Number(offset ?? 0)),
    h("h2", {}, version ? "What it did to each current model" : "What it did to each model"), effects));
}

function listEffects({ models, consumers, complete }) {
  const columns = {
    model: (one) => tableLink(one.name),
    action: (one) => one.action && h(`span.badge.${one.action}`, {}, one.action),
    ...Object.fromEntries(["used", "added", "changed", "removed"].map((name) => [`#rows ${name}`, (one) => number(one[`rows_${name}`]) || "–"])),
    why: (one) => one.reason,
  };
  const together = [...new Set(models.flatMap((one) => one.together_with))];
  return [
    grid(columns, models),
    h("p.hint", {}, "A dash was not counted: a view stores no rows, and a large table is not compared when it is rebuilt."),
    together.length > 0 && h("p", {}, "These counts are shared with what was new in the same run: ", together.map(tagLink)),
    h("h2", {}, "Whom to tell"), notifyTable(consumers),
    h("p.hint", {}, "Only registered consumers are known.", !complete && " Some lineage is not exact, so the list may be wider than the truth."),
  ];
}

function listQuarantine({ dataset, tag }, { rows, masked, count, page_size }, offset) {
  const columns = {
    file: (one) => one.file,
    "#line": (one) => one.line,
    reasons: (one) => one.reasons.join("; "),
    record: (one) => (masked ? h("span.absent", {}, "masked, since the dataset has personal data") : h("code", {}, one.record)),
    "": ({ file, line }) => h("a.action", { href: link("follow", dataset, { tag, file, line }) }, "Where did it go?"),
  };
  return [h("h2", {}, "Quarantine"), grid(columns, rows), pager(offset, page_size, count, "record", (to) => change({ offset: to }))];
}
