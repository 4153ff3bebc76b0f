// The column graph: what a column reaches or is made from, and whom to tell.

import { link } from "./address.js";
import { ask } from "./api.js";
import { counted, fill, grid, h, warning } from "./dom.js";
import { Graph } from "./graph.js";

const MOST_CARDS = 300;

export async function lineagePage(main, { name, options: { version, upstream = "" }, signal }) {
  const names = await ask("names", {}, signal);
  const go = (chosen, up) => (location.hash = link("lineage", chosen, { upstream: up && "1" }));
  const direction = (text, up) => h("button", { "aria-pressed": `${up === Boolean(upstream)}`, onclick: () => go(name, up) }, text);
  const heading = h("header", {}, h("h1", {}, "Lineage"),
    version && h("p.hint", {}, "This is the project as it is today. It may differ from the code that built this version."),
    h("div.tools", {},
      h("input", { list: "names", value: name, "aria-label": "Column, table, metric or report", placeholder: "A column, table, metric or report", onchange: (event) => go(event.target.value, upstream) }),
      h("datalist", { id: "names" }, names.map((value) => h("option", { value }))),
      direction("What it reaches", false), direction("What it is made from", true)));
  if (!name) {
    const examples = names.filter((one) => one.split(".").length === 3).slice(0, 40);
    return fill(main, heading, h("p.hint", {}, "Choose a column to see its blast radius."), h("p", {}, examples.map((one) => h("a.tag", { href: link("lineage", one) }, one))));
  }
  const found = await ask("blast", { name, upstream: Boolean(upstream) }, signal).catch((error) => error);
  signal.throwIfAborted();
  if (found instanceof Error) return fill(main, heading, warning(found.message));

  const { cards, edges, start } = arrange(found.impacted.filter((node) => node.type !== "job"), Boolean(upstream));
  const graph = new Graph();
  const isDrawn = cards.size <= MOST_CARDS;
  fill(main, heading,
    !found.complete && warning(h("b", {}, "This is wider than the truth. "), found.widened.map(({ id, reason }) => `${id} was taken whole, since ${reason}. `)),
    isDrawn ? graph.element : h("div.scroll", {}, grid({ [`${counted(found.impacted.length, "node")}, too many to draw`]: (node) => node.id, type: (node) => node.type, "#depth": (node) => node.depth }, found.impacted)),
    h("section.sources", {}, notifyTable(found.notify), h("p.hint", {}, `Dashed lines only choose rows. One path to each node is drawn. ${found.note}`)));
  if (isDrawn) {
    await graph.draw(cards, edges);
    graph.fit(start);
  }
}

// A table's columns share one card.
function arrange(nodes, upstream) {
  const isColumn = (node) => ["raw_column", "model_column"].includes(node.type);
  const cardOf = new Map(nodes.map((node) => [node.id, isColumn(node) ? node.id.slice(0, node.id.lastIndexOf(".")) : node.id]));
  const cards = new Map();
  for (const [id, members] of Map.groupBy(nodes, (node) => cardOf.get(node.id))) {
    const columns = members.filter(isColumn);
    const kind = { raw_column: "dataset", model_column: "model" }[members[0].type] ?? members[0].type;
    const to = (node, text) => h("a", { href: link("lineage", node, { upstream: upstream && "1" }) }, text);
    cards.set(id, h(`div.card.${kind}.${members.some((node) => node.depth === 0) ? "root" : ""}`, {},
      h("small", {}, kind.replace("_", " ")), h("b", {}, to(id, id.replace(`${kind}:`, ""))),
      columns.map((node) => h("div.line", {}, h("code", {}, to(node.id, node.id.slice(id.length + 1))),
        h("small", {}, node.pii && h("span.badge.held", {}, "pii"), node.edges.at(-1)?.split(" ").at(-1).replace("_", " ")))),
      members[0].owner && h("small", {}, members[0].owner)));
  }
  const edges = new Map();
  for (const node of nodes.filter((one) => one.depth > 0)) {
    const ends = [cardOf.get(node.path.at(-2)), cardOf.get(node.id)];
    const [from, to] = upstream ? ends.reverse() : ends;
    const key = JSON.stringify([from, to]);
    const dashed = /^(indirect|rows)/.test(node.edges.at(-1)) && (edges.get(key)?.dashed ?? true);
    if (from !== to) edges.set(key, { from, to, dashed });
  }
  return { cards, edges: [...edges.values()], start: cardOf.get(nodes.find((node) => node.depth === 0).id) };
}

export function notifyTable(notices) {
  const columns = { notify: (one) => h("b", {}, one.name), as: (one) => one.role, of: (one) => one.why.join("; "), address: (one) => one.email };
  return notices.length ? grid(columns, notices) : h("p", {}, "Nobody who is registered needs telling.");
}
