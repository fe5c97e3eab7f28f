/** The HTTP client. URLs are relative, because the page's URL contains the access token. */

export const HTTP_CONFLICT = 409;
export const NO_RESPONSE = 0;
const HTTP_SERVICE_UNAVAILABLE = 503;
const RETRY_DELAY_MS = 1500;
const ID_BYTE_COUNT = 6;
// Browsers reject a keepalive body above 64 KiB, and a character takes up to 3 bytes.
const MAX_KEEPALIVE_LENGTH = 20_000;

export class ApiError extends Error {
  /** @param {string} message @param {number} status the HTTP status, or NO_RESPONSE */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Return a random record id. The client chooses ids, so that a repeated request is idempotent. */
export function generateId() {
  const bytes = crypto.getRandomValues(new Uint8Array(ID_BYTE_COUNT));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/**
 * Send a request to the API and return the decoded JSON response.
 * @param {string} method
 * @param {string} path relative to api/
 * @param {object | Blob} [body]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function requestJson(method, path, body, signal) {
  const isFile = body instanceof Blob;
  const json = isFile ? "" : JSON.stringify(body);
  const response = await fetchOrThrow(`api/${path}`, {
    method,
    headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : json,
    // An edit that was sent outlives the tab.
    keepalive: method === "PATCH" && json.length < MAX_KEEPALIVE_LENGTH,
    signal,
  });
  return response.json();
}

/**
 * Fetch `url`, and throw an `ApiError` on a network error or an error status.
 * @param {string} url
 * @param {RequestInit} [options]
 */
export async function fetchOrThrow(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new ApiError(
      "voiceqa doesn't answer. If it was stopped, start it again and open the new address.",
      NO_RESPONSE,
    );
  });
  if (!response.ok) throw new ApiError(await response.text(), response.status);
  return response;
}

/**
 * POST to a route that needs the model, and retry until the server has loaded it.
 * @param {string} path @param {AbortSignal} signal @param {object} [body]
 */
export async function requestWithModel(path, signal, body = {}) {
  while (true) {
    try {
      return await requestJson("POST", path, body, signal);
    } catch (error) {
      if (!hasStatus(error, HTTP_SERVICE_UNAVAILABLE)) throw error;
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
    }
  }
}

/** @param {unknown} error @param {number} status */
export function hasStatus(error, status) {
  return error instanceof ApiError && error.status === status;
}
