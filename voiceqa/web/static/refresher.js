/** Fetch derived data, such as a rating, outside the edit queue. */

import { getErrorMessage } from "./alerts.js";
import { createButton } from "./buttons.js";
import { createParagraph, setChildren } from "./dom.js";

/**
 * Return a function that calls `load` and renders its result. A call during a load discards that
 * load's result and starts another after it, so one request at most occupies a connection.
 * @template T
 * @param {object} options
 * @param {() => Promise<T>} options.load
 * @param {(result: T) => void} options.render
 * @param {HTMLElement} options.errorNode shows a failure, until the next call
 * @param {AbortSignal} options.signal
 */
export function createRefresher({ load, render, errorNode, signal }) {
  let isLoading = false;
  let isStale = false;
  return async function refresh() {
    isStale = true;
    if (isLoading) return;
    isLoading = true;
    setChildren(errorNode);
    while (isStale && !signal.aborted) {
      isStale = false;
      const [outcome] = await Promise.allSettled([load()]);
      if (isStale || signal.aborted) continue;
      if (outcome.status === "fulfilled") {
        render(outcome.value);
      } else {
        const message = `${getErrorMessage(outcome.reason)} `;
        setChildren(
          errorNode,
          createParagraph("warning", message, createButton("Try again", refresh)),
        );
      }
    }
    isLoading = false;
  };
}
