// Where a source row went, or what became of the key of a quarantined record.

import { change } from "./address.js";
import { gapList, verdict } from "./answers.js";
import { ask } from "./api.js";
import { counted, figure, fill, grid, h, pager, pairs, tableLink, tagLink } from "./dom.js";
import { notifyTable } from "./lineage.js";
import { drawMissing } from "./missing.js";

export async function followPage(main, { name: table, options: { version, row, tag, file, line, model, offset }, signal }) {
  const found = await ask("follow", { table, version, row, tag, file, line, name: model, offset }, signal);
  fill(main, h("div.flow", {},
    h("h1", {}, tag ? `Where did line ${line} go?` : `Where did this row of ${table} go?`),
    tag && [h("p", {}, `Line ${line} of ${file || "the file"} in `, tagLink(tag), " is in quarantine, so its values went into no table."), ofItsKey(found)],
    found.trail && drawTrail(found.trail)));
}

function ofItsKey({ dataset, key, missing }) {
  if (!key) return h("p.headline", {}, "Its key cannot be read, so it is not known which row it was meant to be.");
  if (missing) return [h("p", {}, `Its key is ${pairs(key)}.`), drawMissing(missing)];
  return h("p.headline", {}, `${dataset} has its key, ${pairs(key)}, from another record. The row below is that record, and not the quarantined one.`);
}

function drawTrail({ chosen, models, passed_by, reports, other_reports, consumers, gaps }) {
  const known = models.filter((model) => model.rows.count != null);
  const total = known.reduce((sum, model) => sum + model.rows.count, 0);
  const went = `${gaps.length ? "at least " : ""}${counted(total, "row")} of ${counted(known.length, "model")}`;
  return [
    h("p.headline", {}, `${counted(chosen.rows.count, "row")} of ${chosen.name} went into ${went}. `, verdict(gaps)),
    gapList(gaps),
    [chosen, ...models].map(drawModel),
    passed_by.length > 0 && h("p", {}, `It reaches no row of ${passed_by.join(", ")}.`),
    h("h2", {}, "Whom to tell"),
    consumers
      ? [reports.length > 0 && h("p", {}, `It is shown in ${reports.join(", ")}.`), other_reports.length > 0 && h("p", {}, `Only other columns of those rows are shown in ${other_reports.join(", ")}.`),
        notifyTable(consumers), h("p.hint", {}, "Only registered consumers are known, by today's lineage.")]
      : h("p", {}, "That is not known, since dbt cannot read the project's files."),
  ];
}

function drawModel({ name, rows: { count, offset, page, page_size } }) {
  const columns = Object.keys(page[0] ?? {}).map((column) => [column, (row) => figure(row[column], column)]);
  return h("section.values", {}, h("h3", {}, tableLink(name)),
    count == null
      ? h("p.hint", {}, "Its rows cannot be told.")
      : [page.length > 0 && grid(columns, page), pager(offset, page_size, count, "row", (to) => change({ model: name, offset: to }))]);
}
