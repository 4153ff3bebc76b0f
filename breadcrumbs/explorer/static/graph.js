// Cards joined by curves, left to right, with pan and zoom. The server says where they go.

import { layOut } from "./api.js";
import { fill, h } from "./dom.js";

const MARGIN = 16;
const [SMALLEST, READABLE, LARGEST] = [0.02, 0.62, 2];
const COMFORTABLE = 0.8;

export class Graph {
  constructor() {
    this.view = { x: 0, y: 0, zoom: 1 };
    this.places = new Map();
    this.sheet = h("div.sheet");
    const button = (label, text, onclick) => h("button", { "aria-label": label, title: label, onclick }, text);
    this.element = h("div.graph", { tabindex: 0, "aria-label": "Graph. Drag or use the arrow keys to move, and scroll to zoom." },
      this.sheet,
      h("div.zoom", {}, button("Zoom in", "+", () => this.zoom(1.25)), button("Zoom out", "−", () => this.zoom(0.8)), button("Show all", "Fit", () => this.fit())));
    this.listen();
  }

  // `cards` maps an id to its element. The card `anchor` stays where it is on the screen.
  async draw(cards, edges, anchor) {
    const turn = Symbol();
    this.turn = turn;
    const ids = [...cards.keys()];
    const numbers = new Map(ids.map((id, place) => [id, place]));
    const sizes = this.measure([...cards.values()]);
    const { centres, ...size } = await layOut({ sizes, edges: edges.map(({ from, to }) => [numbers.get(from), numbers.get(to)]) });
    if (turn !== this.turn) return;
    const before = this.places.get(anchor);
    const curves = h("svg:svg");
    fill(this.sheet, curves, [...cards.values()]);
    this.size = size;
    this.places = new Map(ids.map((id, n) => [id, { x: centres[n][0], y: centres[n][1], width: sizes[n][0], height: sizes[n][1] }]));
    for (const [id, card] of cards) {
      const { x, y, width, height } = this.places.get(id);
      card.style.translate = `${x - width / 2}px ${y - height / 2}px`;
      card.onpointerenter = card.onpointerleave = ({ type }) => {
        for (const [place, edge] of edges.entries()) curves.children[place].classList.toggle("lit", type === "pointerenter" && [edge.from, edge.to].includes(id));
      };
    }
    fill(curves, edges.map((edge) => this.curve(edge)));
    const after = this.places.get(anchor);
    if (before && after) this.move((before.x - after.x) * this.view.zoom, (before.y - after.y) * this.view.zoom);
  }

  measure(cards) {
    const bench = h("div.bench", {}, cards);
    this.element.append(bench);
    const sizes = cards.map((card) => [card.offsetWidth, card.offsetHeight]);
    bench.remove();
    return sizes;
  }

  curve({ from, to, dashed, label }) {
    const [a, b] = [this.places.get(from), this.places.get(to)];
    const [start, end] = [a.x + a.width / 2, b.x - b.width / 2];
    const bend = Math.max(24, (end - start) / 2);
    const d = `M${start},${a.y} C${start + bend},${a.y} ${end - bend},${b.y} ${end},${b.y} m-6,-4 l6,4 l-6,4`;
    return h(`svg:path.${dashed ? "dashed" : ""}`, { d }, label && h("svg:title", {}, label));
  }

  // With `focus`, a graph too large to read whole opens at that card.
  fit(focus) {
    if (!this.size) return;
    const { clientWidth: width, clientHeight: height } = this.element;
    const [across, down] = [(width - 2 * MARGIN) / this.size.width, (height - 2 * MARGIN) / this.size.height];
    const whole = Math.min(1, across, down);
    const zoom = focus && whole < READABLE ? Math.max(READABLE, Math.min(across, COMFORTABLE)) : Math.max(whole, SMALLEST);
    const centred = (room, size, at) => {
      const spare = room - size * zoom;
      return spare >= 0 || !focus ? spare / 2 : Math.min(MARGIN, Math.max(spare - MARGIN, room / 2 - at * zoom));
    };
    const at = this.places.get(focus) ?? {};
    this.view = { zoom, x: centred(width, this.size.width, at.x), y: centred(height, this.size.height, at.y) };
    this.move(0, 0);
  }

  zoom(factor, x = this.element.clientWidth / 2, y = this.element.clientHeight / 2) {
    const change = Math.min(LARGEST, Math.max(SMALLEST, this.view.zoom * factor)) / this.view.zoom;
    this.view.zoom *= change;
    this.move((x - this.view.x) * (1 - change), (y - this.view.y) * (1 - change));
  }

  move(x, y) {
    this.view.x += x;
    this.view.y += y;
    this.sheet.style.transform = `translate(${this.view.x}px, ${this.view.y}px) scale(${this.view.zoom})`;
  }

  listen() {
    const { element } = this;
    element.onpointerdown = (event) => event.target.closest("button, a, summary") || element.setPointerCapture(event.pointerId);
    element.onpointermove = (event) => element.hasPointerCapture(event.pointerId) && this.move(event.movementX, event.movementY);
    element.onwheel = (event) => {
      event.preventDefault();
      const { left, top } = element.getBoundingClientRect();
      this.zoom(Math.exp(-event.deltaY / 500), event.clientX - left, event.clientY - top);
    };
    element.onkeydown = (event) => {
      const [x, y] = [(event.key === "ArrowLeft") - (event.key === "ArrowRight"), (event.key === "ArrowUp") - (event.key === "ArrowDown")];
      if (x || y) event.preventDefault();
      this.move(60 * x, 60 * y);
    };
    // Tabbing to a card that is out of sight scrolls the frame; turn that into a move.
    element.onscroll = () => {
      this.move(-element.scrollLeft, -element.scrollTop);
      element.scrollTo(0, 0);
    };
  }
}
