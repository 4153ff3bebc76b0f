import { h } from "./dom.js";

export class Rebuilt extends Error {}

let waiting = 0;

// After `signal` is aborted it never gives an answer, however late one comes.
export async function ask(route, parameters, signal) {
  const answer = await (await request(route, parameters, signal)).json();
  signal?.throwIfAborted();
  return answer;
}

export async function layOut(cards) {
  return (await checked(await fetch("api/layout", { method: "POST", body: JSON.stringify(cards) }))).json();
}

// Saves a file, and gives what the server says about it.
export async function download(route, parameters, signal) {
  const response = await request(route, parameters, signal);
  const notes = JSON.parse(response.headers.get("X-Notes"));
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: notes.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return notes;
}

// Waits out a run. Filters go in a header, since they may hold personal values.
async function request(route, { filters = {}, ...parameters }, signal) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const headers = { "X-Typed": new URLSearchParams({ filters: JSON.stringify(filters) }) };
  const send = () => fetch(`api/${route}?${query}`, { signal, headers }).catch((error) => {
    throw signal?.aborted ? error : new Error("The explorer does not answer. Is `breadcrumbs explore` still running?");
  });
  let response = await send();
  if (response.status === 503) {
    showBusy(1);
    try {
      while (response.status === 503) response = await send();
    } finally {
      showBusy(-1);
    }
  }
  return checked(response);
}

async function checked(response) {
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: "The explorer failed. Its terminal says why." }));
  throw response.status === 409 ? new Rebuilt(error) : new Error(error);
}

function showBusy(change) {
  waiting += change;
  document.getElementById("busy").hidden = waiting === 0;
}
