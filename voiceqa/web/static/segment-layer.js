/** The segments on a timeline, as a listbox that is edited by pointer and by keyboard. */

import { createElement } from "./dom.js";
import { positionOnTimeline } from "./plots.js";
import { describeSegment, formatTask, insertSegment, moveSegment } from "./segments.js";

/** @import {SegmentModel} from "./segment-model.js" */
/** @import {Timeline} from "./timeline.js" */

const KEY_STEP_SECONDS = 0.1;
const DRAG_THRESHOLD_PIXELS = 4;

export class SegmentLayer {
  node = createElement("div", { role: "listbox", ariaLabel: "Segments" });
  #model;
  #timeline;
  #playSegment;

  /** @param {SegmentModel} model @param {Timeline} timeline @param {() => void} playSegment */
  constructor(model, timeline, playSegment) {
    this.#model = model;
    this.#timeline = timeline;
    this.#playSegment = playSegment;
    this.node.onkeydown = (event) => this.#handleKey(event);
    this.node.ondblclick = playSegment;
    timeline.content.addEventListener("pointerdown", (event) => this.#startDrag(event));
  }

  /** The keyboard focus, if the layer has it, follows the selection. */
  render() {
    const { segments, selectedIndex, selectedSegment, duration } = this.#model;
    const focusedNode = /** @type {HTMLElement} */ (document.activeElement);
    const hadFocus = this.node.contains(focusedNode);
    while (this.node.children.length > segments.length) this.node.lastChild?.remove();
    segments.forEach((segment, index) => {
      const [task, start, end] = segment;
      const node = /** @type {HTMLElement} */ (
        this.node.children[index] ?? this.node.appendChild(this.#createSegmentNode(index))
      );
      node.className = `segment ${task}`;
      node.ariaLabel = describeSegment(segment);
      node.ariaSelected = String(index === selectedIndex);
      // One tab stop, so that Tab leads from any segment to the form that edits it.
      node.tabIndex = index === (selectedSegment ? selectedIndex : 0) ? 0 : -1;
      node.children[0].textContent = formatTask(task);
      positionOnTimeline(node, start, end, duration);
    });
    if (!hadFocus || focusedNode === this.node.children[selectedIndex]) return;
    if (selectedSegment) this.focusSegment(selectedIndex);
    else focusedNode.blur();
  }

  /** @param {number} index */
  focusSegment(index) {
    /** @type {HTMLElement | undefined} */ (this.node.children[index])?.focus();
  }

  /** @param {number} index */
  #createSegmentNode(index) {
    const handles = ["start", "end"].map((className) => createElement("i", { className }));
    const onfocus = () => this.#model.select(this.#model.segments[index]);
    return createElement("div", { role: "option", onfocus }, createElement("span"), ...handles);
  }

  /** @param {KeyboardEvent} event */
  #handleKey(event) {
    const { segments, selectedIndex, selectedSegment, duration } = this.#model;
    if (!selectedSegment || event.altKey || event.ctrlKey || event.metaKey) return;
    const timeDirection = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const indexOffset = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (timeDirection) {
      const handle = event.shiftKey ? "end" : "start";
      const offset = timeDirection * KEY_STEP_SECONDS;
      this.#model.save(moveSegment(segments, selectedIndex, handle, offset, duration));
      this.#timeline.revealTime(selectedSegment[event.shiftKey ? 2 : 1] + offset);
    } else if (indexOffset) {
      this.focusSegment(selectedIndex + indexOffset);
    } else if ([" ", "Enter"].includes(event.key)) {
      if (!event.repeat) this.#playSegment();
    } else if (["Delete", "Backspace"].includes(event.key)) {
      if (event.repeat) return;
      this.#model.removeSelectedSegment(Math.min(selectedIndex, segments.length - 2));
    } else {
      return;
    }
    event.preventDefault();
  }

  /**
   * Dragging moves the segment or handle under the pointer, or inserts a segment into a gap.
   * @param {PointerEvent} downEvent
   */
  #startDrag(downEvent) {
    const model = this.#model;
    if (downEvent.button !== 0 || !model.isReady) return;
    const target = /** @type {HTMLElement} */ (downEvent.target);
    const index = [...this.node.children].findIndex((node) => node.contains(target));
    if (model.field.hasDraft) {
      // The press commits the form's draft, which may give `target` to another segment.
      const pressedSegment = model.segments[index];
      addEventListener("pointerup", () => model.select(pressedSegment), { once: true });
      return;
    }
    const anchorTime = this.#timeline.getTimeAt(downEvent.clientX);
    const controller = new AbortController();
    let initialSegments = model.segments;

    const commit = () => {
      controller.abort();
      if (model.field.hasDraft && model.segments !== initialSegments) model.save(model.segments);
      else model.field.discardDraft();
    };
    const cancel = () => {
      controller.abort();
      model.field.discardDraft();
    };
    /** @param {PointerEvent} event */
    const previewDrag = (event) => {
      if (!model.field.hasDraft) {
        if (Math.abs(event.clientX - downEvent.clientX) < DRAG_THRESHOLD_PIXELS) return;
        initialSegments = model.segments;
        model.beginDraft(commit);
      }
      const time = this.#timeline.getTimeAt(event.clientX);
      if (index < 0) {
        const insertion = insertSegment(initialSegments, anchorTime, time, model.duration);
        model.preview(insertion?.segments ?? initialSegments, insertion?.index ?? -1);
      } else {
        const offset = time - anchorTime;
        model.preview(
          moveSegment(initialSegments, index, target.className, offset, model.duration),
          index,
        );
      }
    };
    addEventListener("pointermove", previewDrag, { signal: controller.signal });
    addEventListener("pointerup", commit, { signal: controller.signal });
    addEventListener("pointercancel", cancel, { signal: controller.signal });
  }
}
