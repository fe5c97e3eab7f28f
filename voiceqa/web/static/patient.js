/** The patient screen: details, the list of visits, and the longitudinal report. */

import { generateId, requestJson, requestWithModel } from "./api.js";
import { createButton } from "./buttons.js";
import { deleteRecord } from "./deletion.js";
import { confirmDeletion } from "./dialogs.js";
import { createDiv, createElement, createParagraph, createTable, setChildren } from "./dom.js";
import { enqueueWrite } from "./edit-queue.js";
import { setDropHandler } from "./file-drop.js";
import { createBoundInput } from "./inputs.js";
import { formatOwnRatings, hasOwnRatings, shouldHideRatings } from "./own-ratings.js";
import { SEX_LABELS } from "./patients.js";
import { createProblemList } from "./problems.js";
import { createRefresher } from "./refresher.js";
import { Store } from "./store.js";
import { createTrendReport } from "./trend.js";
import { uploadFiles } from "./uploads.js";

/** @import {InputSpec} from "./inputs.js" */
/** @import {Clinic, Patient, Rating, ScreenContext, Visit} from "./types.js" */

/** @type {InputSpec[]} */
const PATIENT_INPUTS = [
  { name: "name", label: "Name or id", type: "line", className: "grow" },
  { name: "sex", label: "Sex", type: SEX_LABELS },
];

/** @param {ScreenContext} context */
export async function createPatientScreen({ clinic, id, signal }) {
  const path = `patients/${id}`;
  const load = () => requestJson("GET", path);
  /** @type {{patient: Patient, visits: Visit[]}} */
  const { patient, visits } = await load();
  const store = new Store(path, patient, signal, async () => (await load()).patient);
  /** @type {Store<Visit[]>} */
  const visitsStore = new Store(path, visits, signal, async () => (await load()).visits);
  const problemList = await createProblemList((problem) => problem.patient === id);
  const heading = createElement("h1", { className: "grow" });
  const visitList = createDiv("");
  const errorNode = createDiv("");
  const trendSection = createDiv("");
  const refreshRatings = createRefresher({
    load: () => requestWithModel(`${path}/ratings`, signal),
    render: renderRatings,
    errorNode,
    signal,
  });
  const newVisitId = generateId(); // once, so that a repeated click adds no second visit

  /** @param {Record<string, Rating>} ratings by visit id */
  function renderRatings(ratings) {
    setChildren(visitList, createVisitTable(clinic, visitsStore.record, ratings));
    const ratedVisits = visitsStore.record.filter(
      (visit) => ratings[visit.id]?.summary || hasOwnRatings(visit),
    );
    const isTrendShown =
      ratedVisits.length > 0 && !ratedVisits.some((visit) => shouldHideRatings(clinic, visit));
    setChildren(
      trendSection,
      Object.values(ratings).some((rating) => rating.is_other_model) &&
        createParagraph(
          "warning",
          "Another model rated some of these visits, so they aren't plotted or compared with new ones. ",
          createButton("Rate them all with this model", replaceRatings),
        ),
      isTrendShown && createTrendReport(`${path}/report.html`),
    );
  }

  async function replaceRatings() {
    await requestWithModel(`${path}/ratings`, signal, { force: true });
    await refreshRatings();
  }

  /** @param {string} visitId @returns {Promise<Visit>} */
  function addVisit(visitId) {
    return enqueueWrite(() => requestJson("POST", `${path}/visits`, { id: visitId }));
  }

  async function openNewVisit() {
    await addVisit(newVisitId);
    if (!signal.aborted) location.hash = `#/visits/${newVisitId}`;
  }

  /**
   * Add the files to the visit on whose row they were dropped, or to a new one.
   * @param {File[]} files @param {string[]} directoryNames @param {string} [visitId]
   */
  async function addDroppedFiles(files, directoryNames, visitId) {
    const existingVisit = visitsStore.record.find((visit) => visit.id === visitId);
    const visit = existingVisit ?? (await addVisit(generateId()));
    const visitStore = new Store(`visits/${visit.id}`, visit, signal);
    if (await uploadFiles(clinic, visitStore, files, directoryNames)) {
      if (!signal.aborted) location.hash = `#/visits/${visit.id}`;
    } else if (!existingVisit) {
      await deleteRecord(visitStore.path);
    }
  }

  async function deletePatient() {
    const consequence = "Every visit and recording of this patient is deleted too.";
    if (!(await confirmDeletion(store.record.name, consequence))) return;
    await deleteRecord(path);
    location.hash = "#/";
  }

  visitsStore.watch(
    (records) => records,
    () => {
      setChildren(visitList, createVisitTable(clinic, visitsStore.record, {}));
      refreshRatings();
    },
  );
  store.watch(
    (record) => record,
    () => {
      heading.textContent = store.record.name;
      if (store.record !== patient) refreshRatings(); // the trend shows the patient's details
    },
  );
  setDropHandler(signal, addDroppedFiles);
  return createDiv(
    "narrow",
    createDiv(
      "row centred",
      heading,
      createButton("New visit", openNewVisit, "primary"),
      createButton("Delete patient", deletePatient, "danger"),
    ),
    problemList,
    createDiv("row", ...PATIENT_INPUTS.map((spec) => createBoundInput(store, spec))),
    visitList,
    createParagraph(
      "note",
      "Drop audio files on a visit to add them to it, or anywhere else to start a new visit.",
    ),
    errorNode,
    trendSection,
  );
}

/** @param {Clinic} clinic @param {Visit[]} visits @param {Record<string, Rating>} ratings by visit id */
function createVisitTable(clinic, visits, ratings) {
  if (!visits.length) return createDiv("empty-state", "There are no visits yet.");
  /** @param {Visit} visit */
  function formatModelRating(visit) {
    if (!ratings[visit.id]) return "";
    if (shouldHideRatings(clinic, visit)) return "Hidden until you rate it";
    return ratings[visit.id].summary ?? "Not rated";
  }
  const table = createTable(
    ["Visit", "Date", "Recordings", "Model", "Yours"],
    visits.map((visit) => [
      createElement("a", { href: `#/visits/${visit.id}` }, visit.name),
      createElement("time", {}, visit.date),
      String(visit.recordings.length),
      formatModelRating(visit),
      formatOwnRatings(clinic, visit),
    ]),
  );
  visits.forEach((visit, index) => {
    table.tBodies[0].rows[index].dataset.dropTarget = visit.id;
  });
  return table;
}
