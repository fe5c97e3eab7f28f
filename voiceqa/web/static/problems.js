/** The list of damaged, missing and stray records in the clinic directory. */

import { requestJson } from "./api.js";
import { createButton } from "./buttons.js";
import { deleteRecord } from "./deletion.js";
import { confirmDeletion } from "./dialogs.js";
import { createDiv, createElement, createParagraph } from "./dom.js";
import { enqueueWrite } from "./edit-queue.js";

/** @import {Problem} from "./types.js" */

/**
 * Fetch the problems, and return a section that lists them, or null if there are none.
 * @param {(problem: Problem) => boolean} isRelevant
 */
export async function createProblemList(isRelevant) {
  /** @type {Problem[]} */
  const problems = (await requestJson("GET", "problems")).filter(isRelevant);
  if (!problems.length) return null;
  const title = "Problems in the clinic's folder";
  return createElement(
    "section",
    { className: "warning problems", ariaLabel: title },
    createDiv(
      "row centred",
      createElement("h2", { className: "grow" }, title),
      createButton("Check again", () => scanClinic().then(rerenderScreen)),
    ),
    ...problems.map(createProblemRow),
  );
}

/** @param {Problem} problem */
function createProblemRow({ id, path, message, can_delete: canDelete }) {
  async function deleteFiles() {
    if (await confirmDeletion(path, "All that it holds is erased.")) {
      await deleteRecord(`problems/${id}`);
      rerenderScreen();
    }
  }
  return createDiv(
    "row centred",
    createDiv(
      "grow",
      createParagraph("", message),
      !message.includes(path) && createParagraph("note", path),
    ),
    canDelete && createButton("Delete", deleteFiles, "danger"),
  );
}

/** Have the server read the clinic directory again. */
export function scanClinic() {
  return enqueueWrite(() => requestJson("POST", "problems/scan", {}));
}

/** Any record may have changed, so the router builds the screen again. */
function rerenderScreen() {
  dispatchEvent(new HashChangeEvent("hashchange"));
}
