/** The ratings panel: the model's ratings of a visit, beside the inputs for the examiner's. */

import { requestWithModel } from "./api.js";
import { createButton } from "./buttons.js";
import { createDiv, createElement, createParagraph, createTableHead, setChildren } from "./dom.js";
import { createOwnRatingInput, hasOwnRatings, shouldHideRatings } from "./own-ratings.js";
import { createRefresher } from "./refresher.js";

/** @import {Store} from "./store.js" */
/** @import {Clinic, Rating, RatingRow, Visit} from "./types.js" */
/** @typedef {{valueCell: HTMLElement, intervalCell: HTMLElement, barCell: HTMLElement}} RowNodes */

export class RatingsPanel {
  /** @type {Rating | null} null before the first response, and for a visit without recordings */
  #rating = null;
  /** @type {Map<string, RowNodes>} by scale */
  #rows = new Map();
  /** It stays true while the examiner enters ratings, until the button reveals the model's. */
  #isHidden;
  #store;
  #header = createDiv("");
  #tableBody = createElement("tbody");
  #reportLinks;
  #replaceRating;
  #footnotes = createDiv("");

  /** @param {Clinic} clinic @param {Store<Visit>} store @param {AbortSignal} signal */
  constructor(clinic, store, signal) {
    this.#store = store;
    this.#isHidden = shouldHideRatings(clinic, store.record);
    for (const examinerScale of clinic.examiner_scales) {
      const input = createOwnRatingInput(store, examinerScale);
      this.#addRow(examinerScale.scale, examinerScale.title, input);
    }
    /** @param {string} text @param {string} query @param {string} className */
    const createReportLink = (text, query, className) =>
      createElement(
        "a",
        { className, href: `${store.path}/report.html${query}`, target: "_blank" },
        text,
      );
    this.#reportLinks = {
      full: createReportLink("Report to print", "", "button primary"),
      withoutAudio: createReportLink("Report without the audio", "?no_audio", "button"),
    };
    const errorNode = createDiv("");
    const tableHead = createTableHead(["", "Model", "90% interval", "", "Yours"]);
    this.node = createElement(
      "section",
      { className: "ratings" },
      createElement("h2", {}, "Ratings"),
      errorNode,
      this.#header,
      createElement("table", {}, tableHead, this.#tableBody),
      createDiv("row", ...Object.values(this.#reportLinks)),
      this.#footnotes,
    );
    const refreshRating = createRefresher({
      load: async () =>
        store.record.recordings.length ? requestWithModel(`${store.path}/rating`, signal) : null,
      render: (rating) => {
        this.#rating = rating;
        this.node.ariaBusy = "false";
        this.#render();
        if (rating?.revision > store.record.revision) store.reload(); // edited in another tab
      },
      errorNode,
      signal,
    });
    this.#replaceRating = async () => {
      await requestWithModel(`${store.path}/rating`, signal, { force: true });
      await refreshRating();
    };
    store.watch(
      (visit) => visit.recordings,
      () => {
        this.node.ariaBusy = "true";
        if (!this.#rating) setChildren(this.#header, createParagraph("note", "Rating…"));
        refreshRating();
      },
    );
    store.subscribe(() => this.#renderReportLinks());
  }

  #render() {
    const rating = this.#rating?.summary && !this.#isHidden ? this.#rating : null;
    for (const [scale, row] of Object.entries(rating?.rows ?? {})) {
      // A custom model may have scales other than GRBAS and CAPE-V.
      if (!this.#rows.has(scale)) this.#addRow(scale, row.title, null);
    }
    for (const [scale, { valueCell, intervalCell, barCell }] of this.#rows) {
      const row = rating?.rows[scale];
      setChildren(valueCell, row && createElement("strong", {}, row.value));
      setChildren(intervalCell, row?.interval);
      setChildren(barCell, row && createRatingBar(row));
    }
    const otherModelWarning =
      rating?.is_other_model &&
      createParagraph(
        "warning",
        `Another model, ${rating.model}, gave these ratings. `,
        createButton("Rate again", this.#replaceRating),
      );
    setChildren(this.#header, this.#createSummary(), otherModelWarning);
    setChildren(this.#footnotes, ...(rating ? createFootnotes(rating) : []));
    this.#renderReportLinks();
  }

  #renderReportLinks() {
    const isRated = Boolean(this.#rating?.summary);
    const hasContent = this.#rating !== null || hasOwnRatings(this.#store.record);
    // The report would reveal a hidden rating, even one that is still being computed.
    const wouldReveal = this.#isHidden && (isRated || this.node.ariaBusy === "true");
    // The report is rated by the loaded model, so it would contradict another model's rating.
    const isBlocked = wouldReveal || Boolean(this.#rating?.is_other_model);
    this.#reportLinks.full.hidden = isBlocked || !hasContent;
    this.#reportLinks.withoutAudio.hidden = isBlocked || !isRated;
  }

  #createSummary() {
    const rating = this.#rating;
    if (!rating)
      return createParagraph("note", "The model's ratings appear once there is a recording.");
    if (rating.rejection_reason) {
      return createParagraph("warning", `Not rated: ${rating.rejection_reason}.`);
    }
    if (!this.#isHidden) {
      const className = "rating-summary model-output";
      return createElement("p", { className, role: "status" }, rating.summary);
    }
    const revealRatings = () => {
      this.#isHidden = false;
      this.#render();
    };
    return createDiv(
      "row centred",
      createElement("span", { className: "note" }, "Enter your own ratings first."),
      createButton("Show the model's", revealRatings),
    );
  }

  /** @param {string} scale @param {string} title @param {HTMLInputElement | null} input */
  #addRow(scale, title, input) {
    const valueCell = createElement("td", { className: "numeric model-output" });
    const intervalCell = createElement("td", { className: "note model-output" });
    const barCell = createElement("td", { className: "model-output" });
    const titleCell = createElement("td", {}, title);
    const inputCell = createElement("td", {}, input);
    this.#rows.set(scale, { valueCell, intervalCell, barCell });
    this.#tableBody.append(
      createElement("tr", {}, titleCell, valueCell, intervalCell, barCell, inputCell),
    );
  }
}

/** @param {Rating} rating */
function createFootnotes(rating) {
  const description = [rating.rated_audio, rating.conditions].filter(Boolean).join(", ");
  return [
    createParagraph("note", `Rated: ${description}, by the model ${rating.model}.`),
    ...rating.notes.map((note) => createParagraph("note", `Note: ${note}.`)),
    rating.reference_group &&
      createParagraph(
        "note legend-note",
        createElement("span", { className: "legend-swatch" }),
        ` The usual range of ${rating.reference_group}.`,
      ),
  ];
}

/** @param {RatingRow} row */
function createRatingBar({ percents: [value, low, high], reference_range: referenceRange }) {
  return createDiv(
    "rating-bar",
    referenceRange && createBarLayer("reference-range", ...referenceRange),
    createBarLayer("interval", low, high),
    createBarLayer("marker", value),
  );
}

/** @param {string} className @param {number} startPercent @param {number} [endPercent] */
function createBarLayer(className, startPercent, endPercent) {
  const node = createElement("i", { className });
  node.style.left = `${startPercent}%`;
  if (endPercent !== undefined) node.style.width = `${endPercent - startPercent}%`;
  return node;
}
