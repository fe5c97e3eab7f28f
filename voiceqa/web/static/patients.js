/** The patient list screen: search for a patient, add one, or open the clinic's statistics. */

import { clearAlert, runOrAlert } from "./alerts.js";
import { fetchOrThrow, generateId, requestJson } from "./api.js";
import { createButton } from "./buttons.js";
import {
  createDiv,
  createElement,
  createLabel,
  createParagraph,
  createSelect,
  createTable,
  downloadBlob,
  isSubmitKey,
  setChildren,
} from "./dom.js";
import { enqueueWrite } from "./edit-queue.js";
import { MAX_LINE_LENGTH } from "./inputs.js";
import { createProblemList } from "./problems.js";
import { normaliseForSearch } from "./search.js";

/** @import {Clinic, PatientSummary, ScreenContext} from "./types.js" */

export const SEX_LABELS = { "": "Not given", F: "Female", M: "Male" };
const MAX_ROW_COUNT = 50;

/** A patient without visits sorts as the most recent. @param {PatientSummary} patient */
function getRecencyKey(patient) {
  return patient.last_visit_date || "9999-12-31";
}

/** @param {ScreenContext} context */
export async function createPatientListScreen({ clinic }) {
  /** @type {PatientSummary[]} */
  const patients = await requestJson("GET", "patients");
  patients.sort((left, right) => getRecencyKey(right).localeCompare(getRecencyKey(left)));
  const searchKeys = patients.map(({ name }) => normaliseForSearch(name));
  const hasPatients = patients.length > 0;
  const patientList = createDiv("");
  const searchInput = createElement("input", { type: "search", autofocus: true });
  searchInput.oninput = renderPatientList;
  searchInput.onkeydown = (event) => {
    if (isSubmitKey(event) && searchInput.value.trim()) patientList.querySelector("a")?.click();
  };

  function renderPatientList() {
    const terms = normaliseForSearch(searchInput.value).split(/\s+/);
    const matches = patients.filter((_, index) =>
      terms.every((term) => searchKeys[index].includes(term)),
    );
    const rows = matches
      .slice(0, MAX_ROW_COUNT)
      .map((patient) => [
        createElement("a", { href: `#/patients/${patient.id}` }, patient.name),
        String(patient.visit_count),
        createElement("time", {}, patient.last_visit_date),
      ]);
    const emptyMessage = hasPatients
      ? "No patient has that name."
      : "There are no patients yet. Add the first one above.";
    setChildren(
      patientList,
      rows.length
        ? createTable(["Patient", "Visits", "Last visit"], rows)
        : createDiv("empty-state", emptyMessage),
      matches.length > rows.length &&
        createParagraph(
          "note",
          `These are ${rows.length} of ${matches.length}. Type a name to find another.`,
        ),
    );
  }

  renderPatientList();
  return createDiv(
    "narrow",
    createElement("h1", {}, "Patients"),
    await createProblemList(() => true),
    createPatientForm({ autofocus: !hasPatients }),
    hasPatients && createDiv("row", createLabel("Find a patient", searchInput, "grow")),
    patientList,
    hasPatients && createExportControls(clinic),
  );
}

/** @param {{autofocus: boolean}} options */
function createPatientForm({ autofocus }) {
  const nameInput = createElement("input", {
    required: true,
    maxLength: MAX_LINE_LENGTH,
    autocomplete: "off",
    autofocus,
  });
  const sexSelect = createSelect(SEX_LABELS);
  const form = createElement(
    "form",
    { className: "row" },
    createLabel("New patient's name or id", nameInput, "grow"),
    createLabel("Sex", sexSelect),
    createElement("button", { className: "primary" }, "Add patient"),
  );
  const id = generateId(); // once, so that a repeated submission adds no second patient
  nameInput.oninput = () => clearAlert(form);
  form.onsubmit = (event) => {
    event.preventDefault();
    runOrAlert(form, async () => {
      const attributes = { id, name: nameInput.value, sex: sexSelect.value };
      await enqueueWrite(() => requestJson("POST", "patients", attributes));
      location.hash = `#/patients/${id}`;
    });
  };
  return form;
}

/** @param {Clinic} clinic */
function createExportControls(clinic) {
  const acousticsCheckbox = createElement("input", { type: "checkbox" });
  const status = createElement("span", { className: "note", role: "status" });
  const exportButton = createButton("Export the study workbook", async () => {
    status.textContent = "Rating the visits that need it…";
    try {
      const url = acousticsCheckbox.checked ? "study.xlsx?acoustics" : "study.xlsx";
      const response = await fetchOrThrow(url);
      downloadBlob(await response.blob(), "study.xlsx");
    } finally {
      status.textContent = "";
    }
  });
  const acousticsLabel = createElement(
    "label",
    { className: "checkbox-label" },
    acousticsCheckbox,
    "with acoustic measures, which takes longer",
  );
  const agreementLink = createElement(
    "a",
    { className: "button", href: "agreement.html", target: "_blank" },
    "Compare the model with your ratings",
  );
  return createDiv(
    "",
    createDiv("row centred", exportButton, clinic.has_praat && acousticsLabel, status),
    createDiv("row", agreementLink),
  );
}
