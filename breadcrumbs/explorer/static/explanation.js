// The dialog that explains one cell: sources on the left, calculations on the right.

import { ask, Rebuilt } from "./api.js";
import { counted, fill, grid, h, pager, pairs, shown, warning } from "./dom.js";
import { Graph } from "./graph.js";

const PAGE = 5;

// `outdated` is aborted when the table is rebuilt; `onRebuilt` tells the table if the server says so first.
export function openExplanation(cell, opener, outdated, onRebuilt) {
  const closing = new AbortController();
  const signal = AbortSignal.any([outdated, closing.signal]);
  const [value, verdict, notices, sources] = [h("strong", {}, "…"), h("span"), h("div.notices"), h("section.sources")];
  const graph = new Graph();
  const controls = h("fieldset", {}, graph.element, sources);
  const dialog = h("dialog", { "aria-label": `Explanation of ${cell.column}` },
    h("header", {},
      h("h1", {}, h("span", {}, `${cell.table}.${cell.column} = `), value), verdict,
      h("button.close", { onclick: () => dialog.close(), autofocus: true }, "Close", h("kbd", {}, "Esc"))),
    notices, controls);
  const nodes = new Map();
  const inputs = new Map(); // a node's id -> the edges into it that are on show
  const gaps = new Map();
  let root;

  dialog.onclose = () => {
    closing.abort();
    dialog.remove();
    opener.focus();
  };
  addEventListener("hashchange", () => dialog.close(), { signal: closing.signal });
  outdated.addEventListener("abort", () => {
    controls.disabled = true;
    fill(verdict, h("span.badge.held", {}, "out of date"));
    fill(notices, warning("The table has been rebuilt, and this explanation is of its old rows. Close it and choose the cell again."));
  }, { signal: closing.signal });

  async function request(route, parameters, use) {
    dialog.ariaBusy = "true";
    try {
      use(await ask(route, { ...cell, ...parameters }, signal));
    } catch (error) {
      if (error instanceof Rebuilt) onRebuilt();
      else if (!signal.aborted) notices.append(warning(error.message));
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
    graph.draw(new Map([...reached].map((id) => [id, card(nodes.get(id), id === root, expand)])), edges, anchor);
    fill(verdict, gaps.size ? h("span.badge.held", {}, "incomplete") : h("span.badge.loaded", {}, "complete, and computed again"));
    const told = [...gaps.values()].map((gap) => h("li", {}, `${gap.model}, ${gap.step}: ${gap.reason}`));
    fill(notices, told.length > 0 && warning(h("b", {}, "This explanation is incomplete."), h("ul", {}, told)));
  }

  function expand(node, offset) {
    request("inputs", { path: node.path, offset }, (part) => {
      take(part, part.gaps, node.id);
      graph.element.focus();
    });
  }

  function listCells({ count, offset, page }, rows) {
    const columns = {
      "source cell": (one) => `${one.dataset}.${one.column}`,
      value: (one) => h("b", {}, shown(one.value)),
      key: (one) => pairs(one.key),
      snapshot: (one) => one.snapshot,
      file: (one) => one.file,
      "#line": (one) => one.line,
    };
    const turn = (to) => request("cells", { offset: to }, (found) => listCells(found, rows));
    fill(sources,
      pager(offset, PAGE, count, gaps.size ? "known source cell" : "source cell", turn),
      rows > 0 && h("p.hint", {}, `It also rests on ${counted(rows, "source row")}, counted or tested whole.`),
      count > 0 && grid(columns, page));
  }

  document.body.append(dialog);
  dialog.showModal();
  request("explanation", {}, (answer) => {
    root = answer.graph.root;
    fill(value, shown(answer.value));
    take(answer.graph, answer.gaps);
    listCells(answer.source_cells, answer.source_rows.count);
    graph.fit(root);
  });
}

function card(node, isRoot, expand) {
  const { source, inputs, context } = node;
  const isPaged = node.expanded && inputs && inputs.shown < inputs.count;
  const turn = (text, offset, disabled) => h("button", { disabled, onclick: () => expand(node, offset) }, text);
  return h(`div.card.${node.kind}.${isRoot ? "root" : ""}.${node.gap ? "gap" : ""}`, {},
    source
      ? [h("div.line", {}, h("code.name", {}, `${node.model}.${node.label}`), h("b", {}, shown(node.value))),
         h("small", {}, [pairs(source.key), source.snapshot, source.line && `line ${source.line}`].filter(Boolean).join(" · "))]
      : [h("small", {}, node.model), h("code", {}, node.expression ?? node.label), h("b", {}, node.equation ?? shown(node.value))],
    node.gap && h("small.why", {}, node.gap.reason ?? node.gap),
    context.length > 0 && h("small.context", { title: context.map(contextLine).join("\n") }, `chosen by ${contextSummary(context)}`),
    isPaged && h("div.pager", {}, h("span", {}, inputs.label),
      turn("‹", Math.max(0, inputs.offset - PAGE), inputs.offset === 0),
      turn("›", inputs.offset + inputs.shown, inputs.offset + inputs.shown >= inputs.count)),
    !node.expanded && turn("Trace earlier inputs", 0));
}

const contextLine = ({ model, step, expression, values }) => `${model}, ${step}: ${expression}  [${pairs(values)}]`;
const contextSummary = (context) => pairs(Object.assign({}, ...context.map((one) => one.values))) || context[0].step;
