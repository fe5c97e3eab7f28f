/** The error messages at the bottom of the page. Each has a key, by which its source clears it. */

import { createDiv, createElement, createParagraph } from "./dom.js";

/**
 * @typedef {object} AlertOptions
 * @property {boolean} [isPersistent] whether it stays when the user navigates to another screen
 * @property {HTMLButtonElement} [button] an action that resolves the error
 * @property {() => void} [onClear]
 */

/** @type {Map<unknown, AlertOptions & {node: HTMLElement}>} */
const alertsByKey = new Map();
const container = /** @type {HTMLElement} */ (document.getElementById("alerts"));

/** @param {unknown} key @param {string} message @param {AlertOptions} [options] */
export function showAlert(key, message, options = {}) {
  clearAlert(key);
  const dismissButton = createElement("button", { onclick: () => clearAlert(key) }, "Dismiss");
  const node = createElement(
    "div",
    { role: "alert" },
    createParagraph("", message),
    createDiv("row", options.button, dismissButton),
  );
  alertsByKey.set(key, { ...options, node });
  container.append(node);
}

/** @param {unknown} key */
export function clearAlert(key) {
  const alert = alertsByKey.get(key);
  alertsByKey.delete(key);
  alert?.node.remove();
  alert?.onClear?.();
}

export function clearTransientAlerts() {
  for (const [key, { isPersistent }] of alertsByKey) if (!isPersistent) clearAlert(key);
}

/** @param {unknown} error */
export function getErrorMessage(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Await `action`, and show any error that it throws, until the next call with the same `key`.
 * @param {unknown} key @param {() => unknown} action
 */
export async function runOrAlert(key, action) {
  clearAlert(key);
  try {
    await action();
  } catch (error) {
    showAlert(key, getErrorMessage(error));
  }
}
