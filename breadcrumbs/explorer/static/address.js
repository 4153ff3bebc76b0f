// The address says what is on show: #/page/name?version=…&sort=…&f.column=…
// What was typed about a personal column stays out of it, and is kept in the browser's history entry instead.

const FILTER = "f.";
const OF_EVIDENCE = ["", "table", "close"];

export function here() {
  const [path, ...query] = location.hash.slice(2).split("?");
  const [page, name = ""] = path.split("/").map(decodeURIComponent);
  const entries = [...new URLSearchParams(query.join("?"))];
  const typed = entries.filter(([key]) => key.startsWith(FILTER)).map(([key, text]) => [key.slice(FILTER.length), text]);
  const options = Object.fromEntries(entries.filter(([key]) => !key.startsWith(FILTER)));
  return { page, name, options: { version: "", ...options }, filters: { ...Object.fromEntries(typed), ...history.state?.filters } };
}

// A link stays in the chosen version, unless it names another. There is none to a page that evidence lacks.
export function link(page, name = "", options = {}, filters = {}) {
  if (document.body.classList.contains("evidence") && !OF_EVIDENCE.includes(page)) return null;
  const version = new URLSearchParams(location.hash.split("?")[1]).get("version");
  const typed = Object.entries(filters).map(([column, text]) => [FILTER + column, text]);
  const query = new URLSearchParams([...Object.entries({ version, ...options }), ...typed].filter(([, value]) => value)).toString();
  return `#/${page}/${encodeURIComponent(name)}${query && "?"}${query}`;
}

// Changes some options of this page, or its filters. Only a filter on a column known not to be personal is written out.
export function change(options, { filters = here().filters, columns = [], replace = false } = {}) {
  const { page, name, options: before } = here();
  const open = new Set(columns.filter((column) => !column.personal).map((column) => column.name));
  const part = (isOpen) => Object.fromEntries(Object.entries(filters).filter(([column, text]) => text.trim() && open.has(column) === isOpen));
  history[replace ? "replaceState" : "pushState"]({ filters: part(false) }, "", link(page, name, { ...before, ...options }, part(true)));
  if (!replace) dispatchEvent(new PopStateEvent("popstate"));
}
