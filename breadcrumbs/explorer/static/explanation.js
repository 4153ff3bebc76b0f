// The dialog that explains one cell: sources on the left, calculations on the right.

import { link } from "./address.js";
import { downloadButton, gapList, verdict } from "./answers.js";
import { ask, Rebuilt } from "./api.js";
import { figure, figures, fill, grid, h, keepingFocus, pager, pairs, shown, tagLink, warning } from "./dom.js";
import { Graph } from "./graph.js";

const PAGE = 5;

// Gives a function that closes it. `outdated` is aborted when the table moves on; `onRebuilt` tells the table
// if the server says so first. `onClose` is called when a person closes it.
export function openExplanation({ was, ...cell }, { signal: leaving, outdated, onClose, onRebuilt }) {
  const ended = new AbortController(); // when it is closed or out of date
  const signal = AbortSignal.any([leaving, ended.signal]);
  const [value, badge, build, notices] = [h("strong", {}, "…"), h("span"), h("p.hint.build"), h("div.notices")];
  const [cells, rows] = [h("div"), h("div")];
  const graph = new Graph();
  const controls = h("fieldset", {}, graph.element, h("section.sources", {}, cells, rows));
  const dialog = h("dialog", { "aria-label": `Explanation of ${cell.column}` },
    h("header", {},
      h("h1", {}, h("span", {}, `${cell.table}.${cell.column} = `), value), badge,
      h("span.actions", {},
        h("a.action", { href: link("changed", cell.table, { column: cell.column, row: cell.row }) }, "Why did it change?"),
        downloadButton("Export source cells", "cells_csv", () => cell, signal),
        h("button", { onclick: () => dialog.close(), autofocus: true }, "Close", h("kbd", {}, "Esc")))),
    build, notices, controls);
  const nodes = new Map();
  const inputs = new Map(); // a node's id -> the edges into it that are on show
  const gaps = new Map();
  let root;

  function close() {
    ended.abort();
    dialog.onclose = null;
    dialog.close();
    dialog.remove();
  }

  function goOutOfDate(why) {
    if (ended.signal.aborted) return;
    ended.abort();
    controls.disabled = dialog.querySelector(".download button").disabled = true;
    fill(badge, h("span.badge.held", {}, "out of date"));
    fill(notices, warning(root ? `This is out of date: ${why}, and this explanation is of its old rows. Close it and choose the cell again.` : `This cell is out of date. ${why}`));
  }

  async function request(route, parameters, use) {
    dialog.ariaBusy = "true";
    try {
      await use(await ask(route, { ...cell, ...parameters }, signal));
    } catch (error) {
      if (error instanceof Rebuilt) {
        goOutOfDate(root ? "the table, or what it is made from, has changed" : error.message);
        onRebuilt();
      } else if (!signal.aborted) notices.append(warning(error.message));
    } finally {
      dialog.ariaBusy = null;
    }
  }

  function take(part, found, anchor) {
    for (const node of part.nodes) {
      if (node.expanded || !nodes.has(node.id)) nodes.set(node.id, node);
      if (node.expanded) inputs.set(node.id, part.edges.filter((edge) => edge.to === node.id));
    }
    for (const gap of found) gaps.set(JSON.stringify(gap), gap);
    const reached = new Set([root]);
    for (const id of reached) for (const edge of inputs.get(id) ?? []) reached.add(edge.from);
    const edges = [...reached].flatMap((id) => inputs.get(id) ?? []).map((edge) => ({ ...edge, dashed: edge.role === "context" }));
    return graph.draw(new Map([...reached].map((id) => [id, card(nodes.get(id), id === root, expand)])), edges, anchor);
  }

  function judge() {
    if (signal.aborted) return;
    fill(badge, verdict([...gaps.values()], "complete, and computed again"));
    fill(notices, gapList([...gaps.values()], "explanation"));
  }

  function expand(node, offset) {
    request("inputs", { path: node.path, offset }, async (part) => {
      await take(part, part.gaps, node.id);
      judge();
      graph.element.focus();
    });
  }

  // The cells whose values made it or, if `counted`, the rows that were counted or tested whole.
  function list(area, { count, offset, page }, counted) {
    const noun = counted ? "counted row" : "source cell";
    const columns = {
      [noun]: (one) => (counted ? one.dataset : `${one.dataset}.${one.column}`),
      ...(!counted && { value: (one) => h("b", {}, figure(one.value, one.column)) }),
      key: (one) => pairs(one.key),
      "delivered in": (one) => one.snapshot,
      file: (one) => one.file,
      "#line": (one) => one.line,
    };
    const turn = (to) => request("cells", { offset: to, counted }, (found) => {
      if (found.count !== count) throw new Rebuilt();
      return keepingFocus(area, () => list(area, found, counted));
    });
    fill(area, pager(offset, PAGE, count, gaps.size ? `known ${noun}` : noun, turn), count > 0 && grid(columns, page));
  }

  dialog.onclose = () => {
    close();
    onClose();
  };
  leaving.addEventListener("abort", close, { once: true });
  outdated.addEventListener("abort", () => goOutOfDate("the table, or what it is made from, has changed"), { signal });
  document.body.append(dialog);
  dialog.showModal();
  request("explanation", {}, async ({ graph: part, source_cells, source_rows, ...answer }) => {
    root = part.root;
    fill(value, figure(answer.value, cell.column));
    const hasMoved = was && (answer.value == null || Number(was) !== Number(answer.value));
    if (hasMoved) build.before(warning(`It was ${figure(was, cell.column, true)} when this link was made. This is the row with the same key, as it is now.`));
    fill(build, cell.version && h("span.badge.rebuilt", {}, cell.version), `As the run ${answer.build.run_id.slice(0, 8)} built it, from `, answer.build.verified_for.length ? answer.build.verified_for.map(tagLink) : "no snapshot");
    const drawn = take(part, answer.gaps);
    if (source_cells.count || !source_rows.count) list(cells, source_cells, false);
    if (source_rows.count) list(rows, source_rows, true);
    await drawn.finally(judge);
    graph.fit(root);
  });
  return close;
}

function card(node, isRoot, expand) {
  const { source, inputs, context } = node;
  const isPaged = node.expanded && inputs && inputs.shown < inputs.count;
  const turn = (text, label, offset, disabled) => h("button", { disabled, "aria-label": label, onclick: () => expand(node, offset) }, text);
  return h(`div.card.${node.kind}.${isRoot ? "root" : ""}.${node.gap ? "gap" : ""}`, {},
    source ? sourceLines(node) : calculationLines(node),
    node.gap && h("small.why", {}, node.gap.reason ?? node.gap),
    context.length > 0 && h("small.context", { title: context.map(contextLine).join("\n") }, `chosen by ${contextSummary(context)}`),
    isPaged && h("div.pager", {}, h("span", {}, inputs.label),
      turn("‹", "Earlier inputs", Math.max(0, inputs.offset - PAGE), inputs.offset === 0),
      turn("›", "Later inputs", inputs.offset + inputs.shown, inputs.offset + inputs.shown >= inputs.count)),
    !node.expanded && turn("Trace earlier inputs", null, 0));
}

function sourceLines({ model, label, value, is_row, source }) {
  return [
    h("div.line", {}, h("code.name", {}, is_row ? model : `${model}.${label}`), h("b", {}, is_row ? "1 row" : figure(value, label))),
    h("small", {}, [pairs(source.key), source.snapshot, source.line && `line ${source.line}`].filter(Boolean).join(" · ")),
  ];
}

function calculationLines({ model, label, expression, equation, value, is_row, kind }) {
  if (is_row) return [h("small", {}, model), h("b", {}, kind === "no_match" ? "no row" : "1 row")];
  return [h("small", {}, model), h("code", { title: expression }, withoutCasts(expression ?? label)), h("b", {}, equation ? figures(withoutCasts(equation), label) : figure(value, label))];
}

// A cast says how a value is stored, and not how it came about. The card's tooltip still has it.
function withoutCasts(sql) {
  const open = []; // for each bracket, where it starts in the result and whether it is a cast's
  let result = "";
  for (const { 0: token, index } of sql.matchAll(/'(?:[^']|'')*'|\bcast\(|./gis)) {
    const closed = token === ")" ? open.pop() : null;
    if (token === "(" || /^cast\($/i.test(token)) open.push({ start: result.length, isCast: token !== "(" });
    const inner = closed?.isCast && result.slice(closed.start + "cast(".length).match(/^(.*) as [\w (),]+$/is)?.[1];
    const needsBrackets = inner && / /.test(inner) && !/^( =|$)/.test(closed.start ? "x" : sql.slice(index + 1)) && !/^\w+\([^()]*\)$/.test(inner);
    result = inner ? result.slice(0, closed.start) + (needsBrackets ? `(${inner})` : inner) : result + token;
  }
  return result;
}

const contextLine = ({ model, step, expression, values }) => `${model}, ${step}: ${expression}  [${pairs(values)}]`;
const contextSummary = (context) => [...new Set(context.flatMap((one) => Object.entries(one.values).map(([name, value]) => `${name} = ${shown(value)}`)))].join(", ") || context[0].step;
