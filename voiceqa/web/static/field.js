/** One editable value of a record, which is displayed optimistically and rolled back if rejected. */

import { clearAlert, getErrorMessage } from "./alerts.js";
import { HTTP_CONFLICT, hasStatus, requestJson } from "./api.js";
import { createButton } from "./buttons.js";
import { addDraft, drainQueue, enqueueWrite, removeDraft, reportRejection } from "./edit-queue.js";
import { reloadStores } from "./store.js";

/** @import {Draft} from "./edit-queue.js" */
/** @import {Store} from "./store.js" */

const HTTP_BAD_REQUEST = 400;
const HTTP_NOT_FOUND = 404;

/**
 * @template T
 * @typedef {object} FieldSpec
 * @property {string} label names the field in error messages; unique within its path
 * @property {(record: any) => T} read
 * @property {(value: T) => object} toPatch returns the part of a record that holds `value`
 * @property {string} [subpath] of the PATCH request, relative to the store's path
 */

/**
 * Create the field of a top-level property of a record.
 * @param {Store<any>} store @param {string} name @param {string} label
 * @returns {Field<any>}
 */
export function createPropertyField(store, name, label) {
  return new Field(store, {
    label,
    read: (record) => record[name],
    toPatch: (value) => ({ [name]: value }),
  });
}

/** @template T */
export class Field {
  /**
   * The stored value on which the user's edits are based. It follows the store only while there are
   * no edits, and is sent as `expected`, so a write can't overwrite a value that the user never saw.
   */
  #baseline;
  /** @type {{value: T, isSent: boolean}[]} */
  #pendingEdits = [];
  /** @type {Draft | null} */
  #draft = null;
  #store;
  #spec;
  #path;
  #alertKey;
  /** Called when `value` may have changed, but never during a draft. */
  onChange = () => {};

  /** @param {Store<any>} store @param {FieldSpec<T>} spec */
  constructor(store, spec) {
    this.#store = store;
    this.#spec = spec;
    this.#path = store.path + (spec.subpath ?? "");
    this.#alertKey = `${this.#path} ${spec.label}`;
    this.#baseline = spec.read(store.record);
    store.subscribe(() => this.#synchronise());
  }

  /** The value to display: that of the last queued edit, or else the stored one. */
  get value() {
    const lastEdit = this.#pendingEdits.at(-1);
    return lastEdit ? lastEdit.value : this.#baseline;
  }

  get hasDraft() {
    return this.#draft !== null;
  }

  /**
   * Mark the field as being edited, until `save`, `reject` or `discardDraft` is called.
   * @param {() => void} commit calls one of these, if the user leaves the screen first
   */
  beginDraft(commit) {
    if (this.#draft) return;
    this.#draft = { commit };
    addDraft(this.#draft);
  }

  discardDraft() {
    if (this.#draft) removeDraft(this.#draft);
    this.#draft = null;
    this.#synchronise();
  }

  /** Enqueue a write of `value`. It replaces an unsent one, as under key repeat. @param {T} value */
  save(value) {
    clearAlert(this.#alertKey);
    const lastEdit = this.#pendingEdits.at(-1);
    if (lastEdit && !lastEdit.isSent) {
      lastEdit.value = value;
    } else {
      const edit = { value, isSent: false };
      this.#pendingEdits.push(edit);
      enqueueWrite(() => this.#send(edit));
    }
    this.discardDraft();
  }

  /**
   * Roll the draft back, and show why. The message quotes a rejected text, so that it isn't lost.
   * @param {unknown} value @param {string} reason
   */
  reject(value, reason) {
    this.#reportRejection(value, reason);
    this.discardDraft();
  }

  /** @param {{value: T, isSent: boolean}} edit */
  async #send(edit) {
    edit.isSent = true;
    const { read, toPatch } = this.#spec;
    const body = { ...toPatch(edit.value), expected: toPatch(this.#baseline) };
    try {
      const record = await requestJson("PATCH", this.#path, body);
      clearAlert(this.#alertKey);
      this.#baseline = read(record);
      this.#pendingEdits.shift();
      this.#store.setRecord(record);
    } catch (error) {
      await this.#store.reload();
      this.#pendingEdits.shift();
      this.#reportRejection(
        edit.value,
        getErrorMessage(error),
        this.#createRetryButton(edit, error),
      );
      this.#synchronise();
      throw error;
    }
  }

  /** @param {{value: T}} edit @param {unknown} error */
  #createRetryButton({ value }, error) {
    if (hasStatus(error, HTTP_BAD_REQUEST) || hasStatus(error, HTTP_NOT_FOUND)) return undefined;
    return createButton(hasStatus(error, HTTP_CONFLICT) ? "Use mine instead" : "Try again", () => {
      this.save(value);
      // The user may have reopened the record, in a screen with another store.
      drainQueue().then(reloadStores);
    });
  }

  /** @param {unknown} value @param {string} reason @param {HTMLButtonElement} [button] */
  #reportRejection(value, reason, button) {
    const isQuotable = ["string", "number"].includes(typeof value) && value !== "";
    const quotation = isQuotable ? `\nYou entered: ${value}` : "";
    reportRejection(
      this.#alertKey,
      `${this.#spec.label}: not saved. ${reason}${quotation}`,
      button,
    );
  }

  #synchronise() {
    if (this.#draft) return;
    if (!this.#pendingEdits.length) this.#baseline = this.#spec.read(this.#store.record);
    this.onChange();
  }
}
