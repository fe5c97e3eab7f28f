/** Bind form controls to fields. Typed text is a draft until Enter is pressed or the focus leaves. */

import { getErrorMessage } from "./alerts.js";
import { createElement, createLabel, createSelect, isSubmitKey } from "./dom.js";
import { createPropertyField } from "./field.js";

/** @import {Field} from "./field.js" */
/** @import {Store} from "./store.js" */

/**
 * @typedef {object} InputSpec the control of one top-level property of a record
 * @property {string} name of the property
 * @property {string} label
 * @property {"line" | "text" | "date" | "checkbox" | Record<string, string>} type a record gives the
 *   labels of a select's options, by value
 * @property {string} [className] of the label
 */

export const MAX_LINE_LENGTH = 200;
const MAX_TEXT_LENGTH = 10_000;

/** Create a labelled control that edits a property of a record. @param {Store<any>} store @param {InputSpec} spec */
export function createBoundInput(store, { name, label, type, className }) {
  const field = createPropertyField(store, name, label);
  if (type === "checkbox") {
    const checkbox = createElement("input", { type });
    bindChoice(field, checkbox, "checked");
    return createElement("label", { className: "checkbox-label" }, checkbox, label);
  }
  let input;
  if (type === "line") {
    input = createElement("input", { maxLength: MAX_LINE_LENGTH, autocomplete: "off" });
    bindText(field, input);
  } else if (type === "text") {
    input = createElement("textarea", { maxLength: MAX_TEXT_LENGTH, rows: 1 });
    bindText(field, input);
  } else if (type === "date") {
    input = createElement("input", { type, max: "9999-12-31" }); // `max` limits the year to 4 digits
    bindDate(field, input);
  } else {
    input = createSelect(type);
    bindChoice(field, input, "value");
  }
  return createLabel(label, input, className);
}

/**
 * @template T
 * @param {Field<T>} field
 * @param {HTMLInputElement | HTMLTextAreaElement} input
 * @param {(text: string) => T} [parse] throws if the text is invalid
 * @returns {() => void} a function that commits the draft
 */
export function bindText(field, input, parse = (text) => /** @type {T} */ (text)) {
  function commit() {
    if (!field.hasDraft) return;
    try {
      field.save(parse(input.value));
    } catch (error) {
      field.reject(input.value, getErrorMessage(error));
    }
  }
  field.onChange = () => {
    const text = String(field.value ?? "");
    // An assignment resets the caret, but an incomplete date reads as "" and must be cleared.
    if (input.value !== text || input.validity.badInput) input.value = text;
  };
  input.oninput = () => field.beginDraft(commit);
  input.onblur = commit;
  input.onkeydown = (event) => {
    if (input instanceof HTMLInputElement && isSubmitKey(event)) commit();
  };
  field.onChange();
  return commit;
}

/** An input of type "number" would parse "2,5" as 25, and "1-2" as empty. */
export function createDecimalInput() {
  return createElement("input", { inputMode: "decimal", autocomplete: "off" });
}

/** Parse a number >= 0 with a decimal point or comma, or return NaN. @param {string} text */
export function parseDecimal(text) {
  const normalised = text.normalize("NFKC").trim().replace(",", ".");
  return /^(\d+\.?\d*|\.\d+)$/.test(normalised) ? Number(normalised) : Number.NaN;
}

/** @param {Field<string>} field @param {HTMLInputElement} input */
function bindDate(field, input) {
  const commit = bindText(field, input, (text) => {
    if (!text) throw new Error("Give the day, the month and the year.");
    return text;
  });
  // `change` fires after each typed digit too, so only a choice in the date picker commits.
  let isTyping = true;
  input.addEventListener("keydown", () => {
    isTyping = true;
  });
  input.onpointerdown = () => {
    isTyping = false;
  };
  input.onchange = () => isTyping || commit();
}

/**
 * @template {HTMLInputElement | HTMLSelectElement} Control
 * @param {Field<any>} field @param {Control} control @param {keyof Control} property
 */
function bindChoice(field, control, property) {
  field.onChange = () => {
    control[property] = field.value;
  };
  control.onchange = () => field.save(control[property]);
  field.onChange();
}
