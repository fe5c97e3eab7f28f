/**
 * The work that the server has not acknowledged, and the save status that follows from it.
 *
 * An edit is first a draft (text being typed, a drag, a take), then a queued write, and then either
 * acknowledged or rejected. Every write of the page goes through this queue, one at a time and in
 * order. Reads and ratings never do, so no write waits for them.
 */

import { clearAlert, showAlert } from "./alerts.js";

/**
 * @typedef {object} Draft
 * @property {() => void} [commit] enqueues the draft's write
 * @property {() => Promise<boolean>} [confirmDiscard] for a draft that only the user can commit
 */

/** @type {Set<Draft>} */
const drafts = new Set();
/** @type {Set<string>} the keys of the rejections that are displayed */
const rejectionKeys = new Set();
const statusNode = /** @type {HTMLElement} */ (document.getElementById("save-status"));
/** @type {Promise<unknown>} settles after the last queued write */
let queueTail = Promise.resolve();
let pendingWriteCount = 0;
let isLastWriteAcknowledged = false;

/**
 * Call `write` after all earlier writes have settled.
 * @template T @param {() => Promise<T>} write @returns {Promise<T>}
 */
export function enqueueWrite(write) {
  // An idle queue starts the request synchronously, which `beforeunload` relies on.
  const response = pendingWriteCount ? queueTail.then(write) : write();
  pendingWriteCount += 1;
  renderStatus();
  /** @param {boolean} isAcknowledged */
  const settle = (isAcknowledged) => {
    pendingWriteCount -= 1;
    isLastWriteAcknowledged = isAcknowledged;
    renderStatus();
  };
  queueTail = response.then(
    () => settle(true),
    () => settle(false),
  );
  return response;
}

export async function drainQueue() {
  while (pendingWriteCount) await queueTail;
}

/** @param {Draft} draft */
export function addDraft(draft) {
  drafts.add(draft);
  renderStatus();
}

/** @param {Draft} draft */
export function removeDraft(draft) {
  drafts.delete(draft);
  renderStatus();
}

export function commitDrafts() {
  for (const draft of [...drafts]) draft.commit?.();
}

/**
 * Show why an edit was rejected. The status is "Not saved." until `clearAlert(key)` is called.
 * @param {string} key @param {string} message @param {HTMLButtonElement} [button]
 */
export function reportRejection(key, message, button) {
  const onClear = () => {
    rejectionKeys.delete(key);
    isLastWriteAcknowledged = false; // dismissing a rejection saves nothing
    renderStatus();
  };
  // The click that commits an edit may also navigate, so the alert must outlive its screen.
  showAlert(key, message, { isPersistent: true, button, onClear });
  rejectionKeys.add(key);
  renderStatus();
}

/** @param {string} keyPrefix such as the API path of a deleted record */
export function clearRejections(keyPrefix) {
  for (const key of rejectionKeys) if (key.startsWith(keyPrefix)) clearAlert(key);
}

/** Commit the drafts and drain the queue. Return false if the user chooses to keep a draft. */
export async function flushEdits() {
  for (const draft of [...drafts]) {
    if (draft.confirmDiscard && !(await draft.confirmDiscard())) return false;
  }
  commitDrafts();
  await drainQueue();
  isLastWriteAcknowledged = false; // the next screen starts without a status
  renderStatus();
  return true;
}

/** Commit the drafts when the tab is hidden or closed, and ask before unsent work is lost. */
export function guardUnload() {
  addEventListener("beforeunload", (event) => {
    const rejectionCount = rejectionKeys.size;
    commitDrafts();
    if (pendingWriteCount || drafts.size || rejectionKeys.size > rejectionCount) {
      event.preventDefault();
    }
  });
  document.addEventListener("visibilitychange", () => document.hidden && commitDrafts());
}

function getStatusText() {
  if (pendingWriteCount) return "Saving…";
  if (drafts.size) return "Not saved yet.";
  if (rejectionKeys.size) return "Not saved.";
  return isLastWriteAcknowledged ? "Saved." : "";
}

function renderStatus() {
  const text = getStatusText();
  if (statusNode.textContent !== text) statusNode.textContent = text; // announce changes only
}
