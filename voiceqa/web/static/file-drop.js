/** Route files that are dropped anywhere in the window to the current screen. */

import { runOrAlert } from "./alerts.js";

/**
 * @callback DropHandler
 * @param {File[]} files
 * @param {string[]} directoryNames of the dropped directories, which can't be uploaded
 * @param {string | undefined} targetId the `data-drop-target` of the element under the pointer
 * @returns {unknown}
 */

/** @type {DropHandler | null} */
let currentHandler = null;
/** @type {HTMLElement | null} */
let highlightedNode = null;

/** Handle drops until `signal` is aborted. @param {AbortSignal} signal @param {DropHandler} handler */
export function setDropHandler(signal, handler) {
  if (signal.aborted) return;
  currentHandler = handler;
  signal.addEventListener("abort", () => {
    currentHandler = null;
  });
}

/** @param {Window} targetWindow the page's, or that of an iframe in it */
export function listenForDrops(targetWindow) {
  targetWindow.addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    if (currentHandler) setHighlight(findDropTarget(event) ?? document.body);
  });
  targetWindow.addEventListener("dragleave", () => setHighlight(null));
  targetWindow.addEventListener("drop", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault(); // or the browser navigates to the file
    setHighlight(null);
    /** @type {File[]} */
    const files = [];
    /** @type {string[]} */
    const directoryNames = [];
    for (const item of event.dataTransfer.items) {
      const file = item.getAsFile();
      if (!file) continue;
      if (item.webkitGetAsEntry()?.isDirectory) directoryNames.push(file.name);
      else files.push(new File([file], file.name)); // an iframe's File fails `instanceof Blob`
    }
    runOrAlert("drop", () => {
      if (!currentHandler) throw new Error("Open a patient or a visit, and drop the files there.");
      return currentHandler(files, directoryNames, findDropTarget(event)?.dataset.dropTarget);
    });
  });
}

/** @param {DragEvent} event @returns {HTMLElement | null} */
function findDropTarget(event) {
  return /** @type {Element} */ (event.target).closest("[data-drop-target]");
}

/** @param {HTMLElement | null} node */
function setHighlight(node) {
  highlightedNode?.classList.remove("drag-over");
  highlightedNode = node;
  highlightedNode?.classList.add("drag-over");
}
