/** Upload recordings to a visit. */

import { getErrorMessage } from "./alerts.js";
import { generateId, hasStatus, NO_RESPONSE } from "./api.js";
import { clearRejections, reportRejection } from "./edit-queue.js";

/** @import {Store} from "./store.js" */
/** @import {Clinic, Visit} from "./types.js" */

const ALERT_KEY_PREFIX = "upload ";

/**
 * @param {Store<Visit>} store
 * @param {Blob} blob
 * @param {{id: string, name: string, task?: string}} attributes without `task`, it is detected
 * @param {string[]} [replacedIds] recordings that the server deletes once this one is stored
 */
export function uploadRecording(store, blob, attributes, replacedIds = []) {
  const query = new URLSearchParams(attributes);
  for (const replacedId of replacedIds) query.append("replace", replacedId);
  return store.write("POST", `/recordings?${query}`, blob);
}

/**
 * Upload `files`, and report each file or directory that was not added, by name.
 * @param {Clinic} clinic @param {Store<Visit>} store
 * @param {File[]} files @param {string[]} [directoryNames]
 * @returns {Promise<number>} the number of files that were added
 */
export async function uploadFiles(clinic, store, files, directoryNames = []) {
  clearRejections(ALERT_KEY_PREFIX);
  // All are enqueued at once, so the status stays "Saving…" until the last one has settled.
  const outcomes = await Promise.allSettled(files.map((file) => uploadFile(clinic, store, file)));
  const fileErrors = outcomes.flatMap((outcome) =>
    outcome.status === "rejected" ? [getErrorMessage(outcome.reason)] : [],
  );
  const directoryErrors = directoryNames.map(
    (name) => `${name} is a folder, so it was not added. Open it, and drop the files in it.`,
  );
  const messages = [...directoryErrors, ...fileErrors];
  // Each call has its own key, since an earlier one may have failed while this one was queued.
  if (messages.length) reportRejection(ALERT_KEY_PREFIX + generateId(), messages.join("\n"));
  return files.length - fileErrors.length;
}

/** @param {Clinic} clinic @param {Store<Visit>} store @param {File} file */
async function uploadFile(clinic, store, file) {
  const prefix = `The file ${file.name} was not added`;
  if (file.size >= clinic.max_upload_bytes) {
    throw new Error(`${prefix}: it is larger than ${clinic.max_upload_bytes / 1e9} GB.`);
  }
  try {
    await uploadRecording(store, file, { id: generateId(), name: file.name });
  } catch (error) {
    if (!hasStatus(error, NO_RESPONSE)) throw error;
    // `fetch` fails in the same way if it can't read the file, so find out which is the cause.
    await file
      .slice(0, 1)
      .arrayBuffer()
      .catch(() => {
        throw new Error(`${prefix}: it can't be read. It may have been moved or changed.`);
      });
    throw new Error(`${prefix}: ${getErrorMessage(error)}`);
  }
}
