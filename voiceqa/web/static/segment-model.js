/** The state that a recording's timeline and segment form share: its segments and the selection. */

import { Field } from "./field.js";

/** @import {Store} from "./store.js" */
/** @import {Recording, Segment, Visit} from "./types.js" */

export class SegmentModel {
  /** In seconds. */
  duration = 0;
  /** A time within the selected segment, or NaN. An index would shift with another tab's edit. */
  #selectedTime = Number.NaN;
  /** @type {Segment[] | null} the server's automatic segments, if they are known */
  #detectedSegments = null;
  /** @type {Segment[] | null} what is displayed during a draft */
  #draftSegments = null;
  #onChange;

  /** @param {Store<Visit>} store @param {Recording} recording @param {() => void} onChange */
  constructor(store, { id, name }, onChange) {
    /** @type {Field<Segment[] | null>} the user's segments; null selects the detected ones */
    this.field = new Field(store, {
      label: `The segments of ${name}`,
      subpath: `/recordings/${id}`,
      read: (/** @type {Visit} */ visit) =>
        visit.recordings.find((recording) => recording.id === id)?.segments ?? null,
      toPatch: (segments) => ({ segments }),
    });
    this.#onChange = onChange;
    this.field.onChange = () => {
      this.#draftSegments = null;
      onChange();
    };
  }

  /** False until the server has sent the segments to display. */
  get isReady() {
    return this.duration > 0 && (this.field.value ?? this.#detectedSegments) !== null;
  }

  get segments() {
    return this.#draftSegments ?? this.field.value ?? this.#detectedSegments ?? [];
  }

  /** -1 if no segment is selected. */
  get selectedIndex() {
    const time = this.#selectedTime;
    return this.segments.findIndex(([, start, end]) => start <= time && time < end);
  }

  /** @returns {Segment | undefined} */
  get selectedSegment() {
    return this.segments[this.selectedIndex];
  }

  /** @param {number} duration @param {Segment[] | null} detectedSegments */
  setDetection(duration, detectedSegments) {
    this.duration = duration;
    this.#detectedSegments = detectedSegments;
    this.#onChange();
  }

  /** @param {Segment | undefined} segment */
  select(segment) {
    this.#selectedTime = getMidpoint(segment);
    this.#onChange();
  }

  /** Hold the segments fixed while the user edits them. @param {() => void} commit */
  beginDraft(commit) {
    this.#draftSegments = this.segments;
    this.field.beginDraft(commit);
  }

  /** Display `segments` during a draft. @param {Segment[]} segments @param {number} selectedIndex */
  preview(segments, selectedIndex) {
    this.#draftSegments = segments;
    this.select(segments[selectedIndex]);
  }

  /** @param {Segment[] | null} segments @param {number} [selectedIndex] */
  save(segments, selectedIndex = this.selectedIndex) {
    this.#selectedTime = getMidpoint(segments?.[selectedIndex]);
    this.field.save(segments);
  }

  /** @param {number} selectedIndex the selection afterwards */
  removeSelectedSegment(selectedIndex) {
    const { segments, selectedSegment } = this;
    this.save(
      segments.filter((segment) => segment !== selectedSegment),
      selectedIndex,
    );
  }
}

/** @param {Segment | undefined} segment */
function getMidpoint(segment) {
  return segment ? (segment[1] + segment[2]) / 2 : Number.NaN;
}
