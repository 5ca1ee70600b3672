// Requests to the pack's routes. Uploads, path tokens and summaries belong to a secret that only this browser holds,
// so nothing in an exported workflow gives access to them.
import { api } from "../../scripts/api.js";

const OWNER_STORAGE_KEY = "haa.owner";

/** Return 32 random hexadecimal digits. crypto.randomUUID is unavailable on a page served over plain HTTP. */
export function generateRandomKey() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function getOwnerSecret() {
  if (!localStorage.getItem(OWNER_STORAGE_KEY)) localStorage.setItem(OWNER_STORAGE_KEY, generateRandomKey());
  return localStorage.getItem(OWNER_STORAGE_KEY);
}

/** Return the path of `route`, with the owner's secret and the parameters of `query`. */
export function buildOwnerPath(route, query) {
  return `/haa/${route}?${new URLSearchParams({ ...query, owner: getOwnerSecret() })}`;
}

/** `options` are those of `fetch`, and `query`. Throws an Error with the response body if the status is not 2xx. */
export async function fetchRoute(route, { query, ...options } = {}) {
  // The front end's default timeout is too short for an upload.
  const response = await api.fetchApi(buildOwnerPath(route, query), { timeoutMs: null, ...options });
  if (!response.ok) throw new Error((await response.text()) || response.statusText);
  return response;
}

export async function fetchJson(route, options) {
  return (await fetchRoute(route, options)).json();
}

export function postJson(route, body, options) {
  return fetchJson(route, { method: "POST", body: JSON.stringify(body), ...options });
}
