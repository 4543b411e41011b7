import { parse } from "./json.js";
import { saved } from "./store.js";

const PATIENCE_MS = 60_000;
const THROTTLED_MS = 20_000;

export const token = saved("token");

/** A refusal, as the API words it. `status` is 0 if the server could not be reached. */
export class ApiError extends Error {
  constructor(status, { message, code = null, fields = {} }, retryMs = 0) {
    super(message);
    this.status = status;
    this.code = code;
    this.fields = fields;
    this.retryMs = retryMs;
  }
}

/** Tells of each 401, with an event named "unauthenticated". */
export const refusals = new EventTarget();

/** A path under the API, with its parts escaped. Relative, since the app may be mounted under a prefix. */
export const at = (...parts) => ["api", ...parts.map(encodeURIComponent)].join("/");

/**
 * The response if it is a success. Throws an `ApiError` otherwise. Empty `query` values are left out.
 * If the server is asked too much and says to wait a little, this waits and asks again.
 *
 * @param {string} path
 * @param {RequestInit & {query?: object, bearer?: string}} [options]
 */
export async function request(path, options) {
  const giveUpAt = Date.now() + THROTTLED_MS;
  for (;;) {
    try {
      return await requestOnce(path, options);
    } catch (error) {
      if (error.code !== "too_many" || Date.now() + error.retryMs > giveUpAt) throw error;
      await new Promise((resolve) => setTimeout(resolve, error.retryMs * (1 + Math.random() / 2)));
    }
  }
}

/**
 * @param {string} path
 * @param {RequestInit & {query?: object, bearer?: string}} [options]
 */
async function requestOnce(path, { query = {}, headers, bearer = token.get(), ...options } = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  const response = await fetch(search ? `${path}?${search}` : path, {
    ...options,
    cache: "no-store",
    headers: { ...headers, ...(bearer && { Authorization: `Bearer ${bearer}` }) },
  }).catch(() => {
    throw new ApiError(0, {
      message: "The server cannot be reached. Check that it is running, and try again.",
    });
  });
  if (response.ok) return response;
  if (response.status === 401 && bearer === token.get()) refusals.dispatchEvent(new Event("unauthenticated"));
  const body = await response.json().catch(() => null);
  const unexplained = { message: `The server answered with status ${response.status}. Try again.` };
  const retryMs = response.status === 429 ? (Number(response.headers.get("Retry-After")) || 1) * 1000 : 0;
  throw new ApiError(response.status, body?.error?.message ? body.error : unexplained, retryMs);
}

/**
 * The browser's own words for a body that stops halfway, such as "Failed to fetch", name no cause.
 *
 * @returns {never}
 */
function cutOff() {
  throw new ApiError(0, {
    message:
      "The answer was cut off: the connection dropped, or the server failed while sending it. " +
      "Try again. If it happens again, look in the server's log.",
  });
}

const read = async (response) => parse(await response.text().catch(cutOff));

export const get = (path, query) => request(path, { query }).then(read);

/** Gives up after a while, so that a person is never left to believe that a request without an answer went through. */
export function post(path, body, headers) {
  headers = { "Content-Type": "application/json", ...headers };
  const signal = AbortSignal.timeout(PATIENCE_MS);
  return request(path, { method: "POST", headers, body: JSON.stringify(body), signal }).then(read);
}

/** Saves a response as a file. A plain link would not carry the token. */
export async function download(path, query, name) {
  const href = URL.createObjectURL(await (await request(path, { query })).blob().catch(cutOff));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
