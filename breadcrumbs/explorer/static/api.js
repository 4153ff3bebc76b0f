export class Rebuilt extends Error {}

let waiting = 0;

// Waits out a run. After `signal` is aborted it never gives an answer, however late one comes.
export async function ask(route, parameters, signal) {
  const url = `api/${route}?${new URLSearchParams(parameters)}`;
  let response = await fetch(url, { signal });
  if (response.status === 503) {
    showBusy(1);
    try {
      while (response.status === 503) response = await fetch(url, { signal });
    } finally {
      showBusy(-1);
    }
  }
  const body = await response.json().catch(() => ({ error: "The explorer failed. Its terminal says why." }));
  signal?.throwIfAborted();
  if (!response.ok) throw response.status === 409 ? new Rebuilt(body.error) : new Error(body.error);
  return body;
}

function showBusy(change) {
  waiting += change;
  document.getElementById("busy").hidden = waiting === 0;
}
