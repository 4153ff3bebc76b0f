// What every answer shows in the same way: whether it is complete, what it lacks, and its download.

import { download } from "./api.js";
import { fill, h, warning } from "./dom.js";

export const verdict = (gaps, whole = "complete") => (gaps.length ? h("span.badge.held", {}, "incomplete") : h("span.badge.loaded", {}, whole));

export function gapList(gaps, noun = "answer") {
  const told = gaps.map((gap) => h("li", {}, `${gap.model}, ${gap.step}: ${gap.reason}`));
  return gaps.length > 0 && warning(h("b", {}, `This ${noun} is incomplete.`), h("ul", {}, told));
}

// `parameters` is called at the click. `saved` is given what the server says about the file.
export function downloadButton(label, route, parameters, signal, saved = () => {}) {
  const fault = h("span");
  const button = h("button", {}, label);
  button.onclick = async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    fill(fault);
    try {
      saved(await download(route, parameters(), signal));
    } catch (error) {
      if (!signal.aborted) fill(fault, warning(error.message));
    } finally {
      button.ariaBusy = null;
    }
  };
  return h("span.download", {}, button, fault);
}

// Gives the answer, or a warning to show in its place, so that a page can keep its form.
export function orWarning(asking, draw) {
  return asking.then(draw, (error) => {
    if (error.name === "AbortError") throw error;
    return warning(error.message);
  });
}
