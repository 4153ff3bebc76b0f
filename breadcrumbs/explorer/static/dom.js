// Building elements. Every string becomes a text node, so data can never be markup.

import { link } from "./address.js";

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

// If `redraw` takes away the control that had the focus, it goes to the new one of that name, or else to `area`.
export async function keepingFocus(area, redraw) {
  const had = document.activeElement;
  const nameOf = (control) => `${control.tagName} ${control.ariaLabel ?? control.textContent}`;
  const wasInside = area.contains(had) || had.closest("dialog");
  await redraw();
  if (!wasInside || document.activeElement !== document.body) return;
  const controls = [...area.querySelectorAll("a, button:enabled, input, select")];
  (controls.find((control) => control === had) ?? controls.find((control) => nameOf(control) === nameOf(had)) ?? area).focus({ preventScroll: true });
}

export const TYPING = "A value, or =, !=, >, >=, <, <= and a value, or =null, or !=null";
export const number = (value) => (value == null ? "" : Number(value).toLocaleString("en"));
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const shown = (value) => (value == null ? "NULL" : typeof value === "object" ? JSON.stringify(value) : `${value}`);
const IS_LABEL = /(^|_)(id|key|sk|no|nr|number|code|year|zip|line)$|Id$/;
const grouped = (digits) => digits.replace(/\B(?=(\d{3})+$)/g, ",");
// Puts separators into the digits as they were sent, so that none is lost. Ids and years stay as they are.
export const figure = (value, name = "", isNumber = typeof value === "number" || /^-?\d+\.\d+$/.test(value)) =>
  isNumber && value != null && !IS_LABEL.test(name) ? `${value}`.replace(/(?<=^-?)\d+(?=\.|$)/, grouped) : shown(value);
export const figures = (equation, name) =>
  IS_LABEL.test(name) ? equation : equation.replace(/'[^']*'|(?<![\w.:-])\d+(?=\.\d|[ )]|$)/g, (found) => (found[0] === "'" ? found : grouped(found)));
export const pairs = (values) => Object.entries(values ?? {}).map(([name, value]) => `${name} = ${shown(value)}`).join(", ");
export const instant = (text) => text.slice(0, 19).replace("T", " ");
export const warning = (...children) => h("div.warning", { role: "alert" }, children);
export const tagLink = (tag) => tag && h("a.tag", { href: link("impact", tag) }, tag);
export const tableLink = (name) => h("a", { href: link("table", name) }, name);

// `columns` gives each heading with a function of the row. A heading that starts with # holds numbers.
export function grid(columns, rows) {
  const heading = ([text, cell]) => [text.replace(/^#/, ""), text[0] === "#" ? "number" : "", cell];
  const cells = Array.isArray(columns) ? columns.map(([text, cell]) => [text, "", cell]) : Object.entries(columns).map(heading);
  return h("div.frame", { tabindex: 0 }, h("table.grid", {},
    h("thead", {}, h("tr", {}, cells.map(([text, kind]) => h(`th.${kind}`, { scope: "col" }, text)))),
    h("tbody", {}, rows.map((row) => h("tr", {}, cells.map(([text, kind, cell]) => h(`td.${kind}`, { "data-label": text }, cell(row))))))));
}

export function pager(offset, size, count, noun, go) {
  if (offset > 0 && offset >= count) {
    return h("div.pager", {}, h("span", {}, `This page lies beyond the ${counted(count, noun)}.`), h("button", { onclick: () => go(0) }, "First page"));
  }
  const last = Math.min(offset + size, count);
  const whole = offset === 0 && last === count;
  return h("div.pager", {},
    h("span", {}, whole ? counted(count, noun) : `${number(offset + 1)} to ${number(last)} of ${counted(count, noun)}`),
    !whole && h("button", { disabled: offset === 0, onclick: () => go(Math.max(0, offset - size)) }, "Previous"),
    !whole && h("button", { disabled: last === count, onclick: () => go(offset + size) }, "Next"));
}
