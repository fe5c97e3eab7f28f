/** The visit screen: details, recordings and ratings. */

import { requestJson } from "./api.js";
import { createButton } from "./buttons.js";
import { deleteRecord } from "./deletion.js";
import { confirmDeletion } from "./dialogs.js";
import { createDiv, createElement } from "./dom.js";
import { setDropHandler } from "./file-drop.js";
import { createBoundInput } from "./inputs.js";
import { createProblemList } from "./problems.js";
import { RatingsPanel } from "./ratings.js";
import { openRecorder } from "./recorder.js";
import { createRecordingList } from "./recording-list.js";
import { Store } from "./store.js";
import { uploadFiles } from "./uploads.js";

/** @import {InputSpec} from "./inputs.js" */
/** @import {ScreenContext, Visit} from "./types.js" */

/** @type {InputSpec[]} */
const VISIT_INPUTS = [
  { name: "name", label: "Visit", type: "line" },
  { name: "date", label: "Date", type: "date" },
  { name: "examiner", label: "Examiner", type: "line" },
  { name: "notes", label: "Notes", type: "text", className: "grow" },
];

/** @param {ScreenContext} context */
export async function createVisitScreen({ clinic, id, signal }) {
  const path = `visits/${id}`;
  /** @type {Store<Visit>} */
  const store = new Store(path, await requestJson("GET", path), signal);
  const [{ patient }, problemList] = await Promise.all([
    requestJson("GET", `patients/${store.record.patient}`),
    createProblemList((problem) => problem.visit === id),
  ]);
  const patientUrl = `#/patients/${patient.id}`;

  async function deleteVisit() {
    const consequence = "Its recordings and ratings are deleted too.";
    if (!(await confirmDeletion(store.record.name, consequence))) return;
    await deleteRecord(path);
    location.hash = patientUrl;
  }

  const fileInput = createElement("input", { type: "file", multiple: true, hidden: true });
  fileInput.onchange = () => {
    uploadFiles(clinic, store, [...(fileInput.files ?? [])]);
    fileInput.value = ""; // so that choosing the same file again fires `change`
  };
  setDropHandler(signal, (files, directoryNames) =>
    uploadFiles(clinic, store, files, directoryNames),
  );
  return createDiv(
    "",
    createDiv(
      "row centred",
      createElement(
        "h1",
        { className: "grow" },
        createElement("a", { href: patientUrl }, patient.name),
      ),
      createButton("Delete visit", deleteVisit, "danger"),
    ),
    problemList,
    createDiv("row details", ...VISIT_INPUTS.map((spec) => createBoundInput(store, spec))),
    createDiv(
      "panels",
      createDiv(
        "recordings",
        createElement("h2", {}, "Recordings"),
        createDiv(
          "row",
          createButton("Record", () => openRecorder(clinic, store, signal), "primary"),
          createButton("Add files", () => fileInput.click()),
          fileInput,
        ),
        createRecordingList(clinic, store, signal),
      ),
      new RatingsPanel(clinic, store, signal).node,
    ),
  );
}
