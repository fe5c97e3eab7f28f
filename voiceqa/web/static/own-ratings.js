/** The examiner's own ratings of a visit. */

import { Field } from "./field.js";
import { bindText, createDecimalInput, parseDecimal } from "./inputs.js";

/** @import {Store} from "./store.js" */
/** @import {Clinic, Visit} from "./types.js" */

/** @param {Visit} visit */
export function hasOwnRatings(visit) {
  return Object.keys(visit.own_ratings).length > 0;
}

/**
 * Return whether blind rating is enabled and the examiner has not yet rated `visit`.
 * @param {Clinic} clinic @param {Visit} visit
 */
export function shouldHideRatings(clinic, visit) {
  return clinic.preferences.rate_blind && !hasOwnRatings(visit);
}

/**
 * Return the GRBAS ratings, as in "G2 R1.5", or else the first CAPE-V rating.
 * @param {Clinic} clinic @param {Visit} visit
 */
export function formatOwnRatings(clinic, { own_ratings: ratings }) {
  const scales = clinic.examiner_scales.filter(({ scale }) => scale in ratings);
  const grbasScales = scales.filter(({ scale }) => !scale.startsWith("capev_"));
  const parts = grbasScales.length
    ? grbasScales.map(({ scale, title }) => `${title[0]}${ratings[scale]}`)
    : scales.slice(0, 1).map(({ scale, title }) => `${title} ${ratings[scale]}`);
  return parts.join(" ");
}

/** @param {Store<Visit>} store @param {Clinic["examiner_scales"][number]} examinerScale */
export function createOwnRatingInput(store, { scale, title, maximum }) {
  const label = `Your ${title}`;
  /** @type {Field<number | null>} */
  const field = new Field(store, {
    label,
    read: (visit) => visit.own_ratings[scale] ?? null,
    toPatch: (value) => ({ own_ratings: { [scale]: value } }),
  });
  const input = createDecimalInput();
  input.ariaLabel = label;
  bindText(field, input, (text) => {
    if (!text.trim()) return null;
    const value = parseDecimal(text);
    if (value <= maximum) return value;
    throw new Error(`Give a number from 0 to ${maximum}.`);
  });
  return input;
}
