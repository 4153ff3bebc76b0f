// Building elements. Every string becomes a text node, so data can never be markup.

export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = name.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", name.slice(4))
    : document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const number = (value) => (value == null ? "" : Number(value).toLocaleString("en"));
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const shown = (value) => (value == null ? "NULL" : typeof value === "object" ? JSON.stringify(value) : `${value}`);
export const pairs = (values) => Object.entries(values ?? {}).map(([name, value]) => `${name} = ${shown(value)}`).join(", ");
export const warning = (...children) => h("div.warning", { role: "alert" }, children);
export const tagLink = (tag) => h("a.tag", { href: link("impact", tag) }, tag);

export function link(page, name, options = {}) {
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value)).toString();
  return `#/${page}/${encodeURIComponent(name)}${query && "?"}${query}`;
}

// `columns` maps a heading to a function of the row. A heading that starts with # holds numbers.
export function grid(columns, rows) {
  const cells = Object.entries(columns).map(([heading, cell]) => [heading.replace(/^#/, ""), heading[0] === "#" ? "number" : "", cell]);
  return h("table", {},
    h("thead", {}, h("tr", {}, cells.map(([heading, kind]) => h(`th.${kind}`, {}, heading)))),
    h("tbody", {}, rows.map((row) => h("tr", {}, cells.map(([, kind, cell]) => h(`td.${kind}`, {}, cell(row)))))));
}

export function pager(offset, size, count, noun, go) {
  const last = Math.min(offset + size, count);
  const whole = offset === 0 && last === count;
  return h("div.pager", {},
    h("span", {}, whole ? counted(count, noun) : `${number(offset + 1)} to ${number(last)} of ${counted(count, noun)}`),
    !whole && h("button", { disabled: offset === 0, onclick: () => go(Math.max(0, offset - size)) }, "Previous"),
    !whole && h("button", { disabled: last === count, onclick: () => go(offset + size) }, "Next"));
}
