// Why a cell differs from another version: the bridge as a waterfall, and the source changes behind it.

import { change, link } from "./address.js";
import { downloadButton, gapList, orWarning, verdict } from "./answers.js";
import { ask } from "./api.js";
import { counted, figure, fill, grid, h, pager, pairs, tagLink } from "./dom.js";

export async function changedPage(main, { name: table, options, overview, version, signal }) {
  const { column, row, key, offset } = options;
  const others = overview.versions.filter((one) => one !== version && one.tables.some(({ name }) => name === table));
  const usual = version.schema ? others[0] : (others.findLast((one) => one.kind === "close") ?? others.at(-1));
  const other = options.other ? others.find((one) => (one.schema || "-") === options.other) : usual;
  const title = h("h1", {}, `Why did ${table}.${column} change?`,
    h("span.actions", {}, h("a.action", { href: link("table", table, { column, row }) }, "Explain the cell")));
  if (!other) return fill(main, title, h("p", {}, `No such close or replay has ${table}, so there is nothing to compare it with. \`breadcrumbs close\` makes one.`));

  // A later close must not change what this address means.
  change({ other: other.schema || "-" }, { replace: true });
  const asked = { table, version: version.schema, column, row, other: other.schema, key };
  const { columns } = await ask("table", { table, version: version.schema }, signal);
  let matched = key ? JSON.parse(key) : [];
  const answer = await orWarning(ask("changed", { ...asked, offset }, signal), (found) => {
    matched = Object.keys(found.key);
    return drawChange(found, Number(offset ?? 0), downloadButton("Export CSV", "causes_csv", () => ({ ...asked, stamp: found.stamp }), signal));
  });
  const match = (name, isOn) => change({ key: JSON.stringify(isOn ? [...matched, name] : matched.filter((one) => one !== name)), offset: "" });
  fill(main, h("div.flow", {}, title,
    h("div.tools", {},
      h("label", {}, "Compare with ", h("select", { "aria-label": "Compare with", onchange: ({ target }) => change({ other: target.value, offset: "" }) },
        others.map((one) => h("option", { value: one.schema || "-", selected: one === other }, one.label)))),
      h("span.choices", { role: "group", "aria-label": "Match the row by" }, "Match the row by",
        columns.map(({ name }) => h("label", {},
          h("input", { type: "checkbox", "aria-label": name, checked: matched.includes(name), onchange: ({ target }) => match(name, target.checked) }), name)))),
    answer));
}

function drawChange(found, offset, exportButton) {
  const { causes, gaps, key } = found;
  const side = (one, value) => (one.column ? figure(value, one.column) : value && pairs(value));
  const columns = {
    dataset: (one) => one.dataset,
    key: (one) => pairs(one.key),
    change: (one) => (one.column ? `${one.column} changed` : one.change),
    before: (one) => side(one, one.before),
    after: (one) => side(one, one.after),
    "delivered in": (one) => tagLink(one.snapshot),
    file: (one) => one.file,
    "#line": (one) => one.line,
    ...(causes.item_count && { "#item": (one) => one.item, "#amount": (one) => one.amount != null && figure(one.amount, "", true) }),
  };
  return [
    h("p.headline", {}, headline(found), " ", verdict(gaps)),
    h("p", {}, Object.keys(key).length > 0 && `The row with ${pairs(key)}. `, remarks(found).join(" ")),
    gapList(gaps),
    found.bridge.length > 0 && [h("h2", {}, "Bridge"), waterfall(found)],
    ["numerator", "denominator"].map((part) => found[part]?.bridge.length > 0 && [h("h2", {}, `Its ${part}`), waterfall({ ...found, ...found[part] })]),
    causes.item_count > 0 && causes.item_count < causes.count && [
      h("h2", {}, "Items: rows that act together"),
      grid({ "#item": (one) => one.number, dataset: (one) => one.dataset, key: (one) => pairs(one.key), "#changes": (one) => one.causes, "#amount": (one) => one.amount != null && figure(one.amount, "", true) }, causes.items),
      causes.items.length < causes.item_count && h("p.hint", {}, `These are the first of ${counted(causes.item_count, "item")}. The CSV has each change's item.`),
    ],
    causes.count > 0 && [
      h("h2", {}, "Changes in source data that reach it"), grid(columns, causes.page),
      h("div.foot", {}, pager(offset, causes.page_size, causes.count, "change", (to) => change({ offset: to })), exportButton),
    ],
  ];
}

function headline({ row, changed, since, until, ...found }) {
  const [before, after] = [found.before, found.after].map((value) => figure(value, found.column));
  const later = until === "current" ? "now" : `in ${until}`;
  if (row === "unknown") return "It cannot be compared: the rows of one side cannot be recovered.";
  if (row === "appeared") return `It is ${after} ${later}. Its row was not in ${since}.`;
  if (row === "went") return `It was ${before} in ${since}. Its row is gone ${later}.`;
  return changed ? `It was ${before} in ${since}, and is ${after} ${later}.` : `It is ${after} ${later}, as it was in ${since}.`;
}

function remarks({ causes, gaps, withdrawn, changed_models, dated_models }) {
  return [
    causes.count > 0 && `It is reached by ${counted(causes.count, "change")} in source data.`,
    ...withdrawn.map((tag) => `${tag} was withdrawn in between.`),
    changed_models.length ? `The code of ${changed_models.join(", ")} changed.` : causes.count > 0 && !gaps.length && "The code is the same.",
    dated_models.length > 0 && `The cut moved, and is read by ${dated_models.join(", ")}.`,
  ].filter(Boolean);
}

function lineLabel({ datasets, models, drifted, rounding, part }) {
  if (part) return `the ${part}`;
  if (drifted.length) return `the drift of ${drifted.join(", ")}`;
  if (datasets.length) return datasets.join(" and ") + (datasets.length > 1 ? ", together" : "");
  return models.length ? `the SQL of ${models.join(", ")}` : rounding ? "rounding" : "not explained";
}

// Only the bars are placed by JavaScript's numbers. Every figure is the server's text.
function waterfall({ since, until, before, after, bridge }) {
  let level = Number(before ?? 0);
  const total = (label, value) => ({ label, text: figure(value ?? 0, "", true), kind: "total", from: null, to: Number(value ?? 0) });
  const steps = bridge.map((line) => {
    const amount = Number(line.amount);
    const from = level;
    level += amount;
    return { label: lineLabel(line), text: `${amount > 0 ? "+" : ""}${figure(line.amount, "", true)}`, kind: amount < 0 ? "down" : "up", from, to: level };
  });
  const bars = [total(since, before), ...steps, total(until, after)];
  const [least, most] = [Math.min, Math.max].map((pick) => pick(...bars.map((bar) => bar.to)));
  // A small change to a large total could not be seen on an axis from zero.
  const [low, high] = [Math.min(0, least), Math.max(0, most)];
  const room = most - least || high - low || 1;
  const [start, end] = [Math.max(low, least - 2 * room), Math.min(high, most + 2 * room)];
  const base = Math.min(Math.max(0, start), end);
  const share = (value) => (100 * (value - start)) / (end - start || 1);
  const draw = ({ label, text, kind, from, to }) => {
    const [left, right] = [share(from ?? base), share(to)].sort((a, b) => a - b);
    const bar = h(`i.${kind}.${kind === "total" && base ? (base > 0 ? "cut-left" : "cut-right") : ""}`);
    Object.assign(bar.style, { marginLeft: `${left}%`, width: `${right - left}%` });
    return h(`div.${kind}`, { role: "row" }, h("span", { role: "rowheader" }, label), h("span.track", { "aria-hidden": "true" }, bar), h("b", { role: "cell" }, text));
  };
  return [
    h("div.waterfall", { role: "table", "aria-label": "Bridge" }, bars.map(draw)),
    base !== 0 && h("p.hint", {}, "The bars of the totals are cut short: the axis does not start at zero."),
  ];
}
