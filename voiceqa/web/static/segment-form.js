/** The form that edits the selected segment: its task, its start and its end. */

import { getErrorMessage } from "./alerts.js";
import { createDiv, createLabel, createSelect, isSubmitKey } from "./dom.js";
import { createDecimalInput, parseDecimal } from "./inputs.js";
import { formatTask, setSegmentRange } from "./segments.js";

/** @import {SegmentModel} from "./segment-model.js" */

export class SegmentForm {
  #model;
  #taskSelect;
  #startInput = createDecimalInput();
  #endInput = createDecimalInput();

  /** @param {SegmentModel} model @param {string[]} tasks @param {HTMLButtonElement[]} buttons */
  constructor(model, tasks, buttons) {
    this.#model = model;
    this.#taskSelect = createSelect(
      Object.fromEntries(tasks.map((task) => [task, formatTask(task)])),
    );
    this.#taskSelect.onchange = () => this.#saveTask(this.#taskSelect.value);
    // From and To are one draft: a new From may lie beyond the old To.
    const range = createDiv(
      "time-range",
      createLabel("From (s)", this.#startInput),
      createLabel("To (s)", this.#endInput),
    );
    range.oninput = () => model.beginDraft(() => this.#commitRange());
    range.addEventListener("focusout", ({ relatedTarget }) => {
      if (!range.contains(/** @type {Node | null} */ (relatedTarget))) this.#commitRange();
    });
    range.onkeydown = (event) => {
      if (!isSubmitKey(event)) return;
      const needsEnd = parseTime(this.#startInput) >= parseTime(this.#endInput);
      if (needsEnd && event.target === this.#startInput) {
        this.#endInput.focus();
        this.#endInput.select();
      } else {
        this.#commitRange();
      }
    };
    this.node = createDiv("row", createLabel("Segment", this.#taskSelect), range, ...buttons);
  }

  render() {
    const segment = this.#model.selectedSegment;
    this.node.hidden = !segment;
    const isTyping = this.#model.field.hasDraft && this.node.contains(document.activeElement);
    if (!segment || isTyping) return;
    const [task, start, end] = segment;
    this.#taskSelect.value = task;
    setTime(this.#startInput, start);
    setTime(this.#endInput, end);
  }

  /** @param {string} task */
  #saveTask(task) {
    const { segments, selectedIndex } = this.#model;
    this.#model.save(
      segments.map((segment, index) =>
        index === selectedIndex ? [task, segment[1], segment[2]] : segment,
      ),
    );
  }

  #commitRange() {
    const { field, segments, selectedIndex, duration } = this.#model;
    if (!field.hasDraft) return;
    const [start, end] = [this.#startInput, this.#endInput].map(parseTime);
    try {
      const result = setSegmentRange(segments, selectedIndex, start, end, duration);
      this.#model.save(result.segments, result.index);
    } catch (error) {
      field.reject(
        `${this.#startInput.value} to ${this.#endInput.value} s`,
        getErrorMessage(error),
      );
    }
  }
}

/** Return the time in seconds, or NaN. @param {HTMLInputElement} input */
function parseTime(input) {
  return parseDecimal(input.value);
}

/** An assignment resets the text selection, so an equal text is skipped. @param {HTMLInputElement} input @param {number} time */
function setTime(input, time) {
  if (input.value !== time.toFixed(2)) input.value = time.toFixed(2);
}
