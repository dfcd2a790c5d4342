// Calls to the public API, asking for a key when the server wants one.

import { byId, element, pause } from "./dom.js";

const RETRY_MS = 1000;
const OUTAGES = [429, 502, 503, 504];

let asking = null;
const storedKey = () => sessionStorage.key_in_use ?? "";
/** The key that all on this page belongs to. Once the server has accepted it, another gets a new page. */
let key = storedKey();

export const hasKey = () => Boolean(key);
export const keyHasChanged = () => key !== storedKey();

/** Only loading the page again is sure to drop every file, field, result and request under way. */
function startAfresh() {
  document.body.hidden = true;
  location.replace("./");
}

// Going back can bring up a page that the browser kept from before the change.
addEventListener("pageshow", () => keyHasChanged() && startAfresh());

/**
 * Resolves to whether a key was entered, or never if the page is loaded again for it.
 * Requests that are refused together share one question.
 */
export function askForKey(reason) {
  asking ??= new Promise((resolve) => {
    const dialog = byId("key-dialog");
    byId("key-reason").textContent = reason;
    dialog.returnValue = "";
    dialog.onclose = () => {
      const saved = dialog.returnValue === "save";
      const entered = saved ? byId("key").value.trim() : key;
      const hasWork = entered !== key && sessionStorage.key_accepted;
      byId("key").value = "";
      if (hasWork) sessionStorage.clear();
      sessionStorage.key_in_use = entered;
      if (hasWork) return startAfresh();
      key = entered;
      asking = null;
      resolve(saved);
    };
    dialog.showModal();
  });
  return asking;
}

function unreachable(error) {
  throw error.name === "AbortError"
    ? error
    : Object.assign(new Error("The server cannot be reached."), { status: 503 });
}

/** The response, if it is a success. Otherwise it throws an error with the problem's fields. */
export async function call(path, { json, headers = {}, ...options } = {}) {
  const sent = json === undefined ? options : { method: "POST", body: JSON.stringify(json), ...options };
  for (;;) {
    const own = { ...headers };
    if (json !== undefined) own["Content-Type"] = "application/json";
    if (hasKey()) own.Authorization = `Bearer ${key}`;
    const response = await fetch(`v1/${path}`, { ...sent, headers: own }).catch(unreachable);
    if (response.status !== 401 && !keyHasChanged()) sessionStorage.key_accepted = true;
    if (!OUTAGES.includes(response.status)) byId("outage").textContent = "";
    if (response.ok) return response;
    const problem = await response
      .json()
      .catch(() => ({ detail: `The server answered with status ${response.status}.` }));
    const reason = hasKey() ? "That key is unknown or revoked." : "This server needs a key.";
    if (response.status !== 401)
      throw Object.assign(new Error(problem.detail), problem, { status: response.status });
    if (!(await askForKey(reason))) throw new Error(`${reason} Enter one under Key.`);
  }
}

const textOf = async (path, options) => (await call(path, options)).text().catch(unreachable);

export const read = async (path, options) => JSON.parse(await textOf(path, options));

/** For a request that changes nothing. It waits out an outage, and with `seconds` also an answer that never comes. */
async function patiently(path, { signal, seconds, ...options } = {}) {
  for (;;) {
    try {
      const signals = [signal, seconds && !asking && AbortSignal.timeout(1000 * seconds)].filter(Boolean);
      const text = await textOf(path, { ...options, signal: AbortSignal.any(signals) });
      signal?.throwIfAborted();
      return text;
    } catch (error) {
      signal?.throwIfAborted();
      if (!OUTAGES.includes(error.status) && error.name !== "AbortError") throw error;
      byId("outage").textContent =
        `${error.status === 429 ? error.message : "The server is not answering."} Still trying…`;
      await pause(RETRY_MS);
    }
  }
}

export const ask = async (path, options) => JSON.parse(await patiently(path, options));

/** The server escapes users' text in its HTML and SVG, and the page's policy runs no script from them. */
export async function embed(container, path, options) {
  container.innerHTML = await patiently(path, options);
}

/** A link could not carry the key, so the file is fetched first. The server names it. */
export async function download(path, name) {
  const response = await call(path);
  const given = response.headers.get("Content-Disposition")?.match(/filename\*=UTF-8''(.+)/)?.[1];
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: given ? decodeURIComponent(given) : name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
