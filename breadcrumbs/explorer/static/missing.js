// Why a table has no row with the values that a person types.

import { change, link } from "./address.js";
import { gapList, orWarning, verdict } from "./answers.js";
import { ask } from "./api.js";
import { counted, fill, grid, h, number, pairs, tableLink, tagLink, TYPING, warning } from "./dom.js";

export async function missingPage(main, { name: table, options: { version }, filters, signal }) {
  const { columns } = await ask("table", { table, version }, signal);
  change({}, { columns, replace: true });
  const inputs = columns.map(({ name, masked, type }) =>
    h("input", {
      "aria-label": name, disabled: masked, autocomplete: "off", title: TYPING, placeholder: masked ? "masked" : type.toLowerCase(),
      value: !masked && Object.hasOwn(filters, name) && filters[name],
    }));
  const onsubmit = (event) => {
    event.preventDefault();
    if (inputs.every((input) => !input.value.trim())) return fill(answer, warning("Type a value into at least one field."));
    change({}, { columns, filters: Object.fromEntries(inputs.map((input) => [input.ariaLabel, input.value])) });
  };
  const isAsked = Object.keys(filters).length > 0;
  const answer = h("div.flow", {}, isAsked && (await orWarning(ask("missing", { table, version, filters }, signal), drawMissing)));
  fill(main, h("div.flow", {},
    h("h1", {}, `Why is a row missing from ${table}?`, h("span.actions", {}, h("a.action", { href: link("table", table) }, "Show the table"))),
    h("p.hint", {}, "Say what the row would have. Its key is enough."),
    h("form.fields", { onsubmit }, inputs.map((input) => h("label", {}, input.ariaLabel, input)), h("button", {}, "Find out")),
    answer));
}

export function drawMissing({ model, rows, reasons, gaps }) {
  if (rows) return h("p.headline", {}, `It is not missing: ${model} has ${counted(rows, "such row")}.`);
  const columns = {
    reason: (one) => [h("span.badge.held", {}, one.kind.replace("_", " ")), one.rows > 1 && `${number(one.rows)} rows`],
    in: (one) => (one.model ? tableLink(one.model) : one.dataset),
    key: (one) => pairs(one.key),
    "what happened": (one) => one.detail,
    "delivered in": (one) => tagLink(one.snapshot),
    file: (one) => one.file,
    "#line": (one) => one.line,
  };
  return [h("p.headline", {}, `${model} has no such row. `, verdict(gaps)), gapList(gaps), reasons.length > 0 && grid(columns, reasons)];
}
