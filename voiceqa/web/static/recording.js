/** The editor of one recording, which assembles its timeline, its player and its segment controls. */

import { createButton } from "./buttons.js";
import { deleteRecord } from "./deletion.js";
import { confirmDeletion } from "./dialogs.js";
import { createDiv, createElement, createParagraph, setChildren } from "./dom.js";
import { Player } from "./player.js";
import { positionOnTimeline } from "./plots.js";
import { SegmentForm } from "./segment-form.js";
import { SegmentLayer } from "./segment-layer.js";
import { SegmentModel } from "./segment-model.js";
import { insertSegmentInWidestGap } from "./segments.js";
import { Timeline } from "./timeline.js";

/** @import {Store} from "./store.js" */
/** @import {Recording, Segmentation, Visit} from "./types.js" */

const HELP_TEXT =
  "Drag a segment or its edges, or drag across a gap to add one. On a segment, ↑ and ↓ choose another, " +
  "←\u00a0and\u00a0→ move its start (with Shift, its end), Space plays it, and Delete leaves it out.";

export class RecordingEditor {
  #model;
  #timeline;
  #player;
  #segmentLayer;
  #form;
  #excludedLayer = createDiv("");
  #warnings = createDiv("", createParagraph("note", "Detecting segments…"));
  #addButton = createButton("Add a segment", () => this.#addSegment());
  #undoButton = createButton("Undo corrections", () => this.#undoCorrections());
  #body;

  /** @param {Store<Visit>} store @param {Recording} recording @param {string[]} tasks */
  constructor(store, recording, tasks) {
    const path = `${store.path}/recordings/${recording.id}`;
    this.#model = new SegmentModel(store, recording, () => this.#render());
    this.#timeline = new Timeline(path);
    this.#player = new Player(`api/${path}/audio.wav`, this.#timeline);
    this.#segmentLayer = new SegmentLayer(this.#model, this.#timeline, () => this.#playSegment());
    this.#timeline.content.append(
      this.#excludedLayer,
      this.#segmentLayer.node,
      this.#player.playhead,
    );
    this.#form = new SegmentForm(this.#model, tasks, [
      createButton("Play segment", () => this.#playSegment()),
      createButton("Leave out", () => this.#removeSegment()),
    ]);

    async function deleteRecording() {
      if (!(await confirmDeletion(recording.name, "Its audio is erased."))) return;
      await deleteRecord(path);
      await store.reload();
    }
    this.#body = createDiv(
      "",
      createDiv(
        "row",
        this.#player.button,
        this.#timeline.zoomInButton,
        this.#timeline.zoomOutButton,
        this.#addButton,
        this.#undoButton,
      ),
      this.#timeline.node,
      this.#form.node,
      createParagraph("note", HELP_TEXT),
    );
    this.#body.hidden = true;
    this.node = createElement(
      "section",
      { className: "recording", ariaLabel: recording.name },
      createDiv(
        "row centred",
        createElement("h3", { className: "grow" }, recording.name),
        createButton("Delete", deleteRecording, "danger"),
      ),
      this.#warnings,
      this.#body,
      this.#player.audio,
    );
  }

  /**
   * @param {Segmentation} segmentation
   * @param {{isDetected: boolean}} options whether its segments are automatic, or else the user's
   */
  setSegmentation(segmentation, { isDetected }) {
    const { error, duration_seconds: duration } = segmentation;
    const messages = error ? [error] : segmentation.warnings;
    setChildren(this.#warnings, ...messages.map((text) => createParagraph("warning", text)));
    this.#body.hidden = Boolean(error);
    if (error) return;
    const excludedNodes = segmentation.excluded_segments.map(([reason, start, end]) => {
      const node = createDiv("excluded-segment", createElement("span", {}, reason));
      return positionOnTimeline(node, start, end, duration);
    });
    setChildren(this.#excludedLayer, ...excludedNodes);
    this.#timeline.setDuration(duration);
    this.#model.setDetection(duration, isDetected ? segmentation.segments : null);
  }

  #render() {
    if (!this.#model.duration) return;
    const isCorrected = this.#model.field.value !== null;
    this.#undoButton.hidden = !isCorrected;
    this.#excludedLayer.hidden = isCorrected;
    this.#addButton.disabled = !this.#model.isReady;
    this.#segmentLayer.render();
    this.#form.render();
  }

  #addSegment() {
    const insertion = insertSegmentInWidestGap(this.#model.segments, this.#model.duration);
    if (!insertion) throw new Error("There is no gap for another segment. Shorten one first.");
    this.#model.save(insertion.segments, insertion.index);
    this.#segmentLayer.focusSegment(insertion.index);
  }

  /** Nothing is selected afterwards, so that a second click can't remove the next segment. */
  #removeSegment() {
    this.#model.removeSelectedSegment(-1);
    this.#player.button.focus();
  }

  #undoCorrections() {
    this.#model.save(null, -1);
    this.#player.button.focus();
  }

  #playSegment() {
    const segment = this.#model.selectedSegment;
    if (segment) this.#player.toggle(segment[1], segment[2]);
  }
}
