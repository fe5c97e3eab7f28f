/** Delete a patient, a visit, a recording or a problem's files. */

import { showAlert } from "./alerts.js";
import { requestJson } from "./api.js";
import { clearRejections, enqueueWrite } from "./edit-queue.js";

/**
 * Enqueue the deletion, and show the server's warnings about copies that still hold the data.
 * @param {string} path of the record in the API
 */
export async function deleteRecord(path) {
  const response = await enqueueWrite(() => requestJson("DELETE", path));
  clearRejections(path);
  if (response.warnings.length) {
    showAlert(path, response.warnings.join("\n"), { isPersistent: true });
  }
}
