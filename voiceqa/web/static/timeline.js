/**
 * A recording's zoomable time axis. Layers are children of `content`, positioned in percent of the
 * duration. The plots are tiles of one viewport's width, of which only the visible ones are loaded.
 */

import { createButton } from "./buttons.js";
import { createDiv, reconcileChildren } from "./dom.js";
import { createTile } from "./plots.js";

const MIN_VIEWPORT_SECONDS = 1;
const WHEEL_PIXELS_PER_ZOOM_STEP = 50;

export class Timeline {
  /** In seconds. */
  duration = 0;
  /** The content's width over the viewport's: a power of 2. */
  #zoom = 1;
  /** The time that the user last pointed at, which the zoom buttons keep in view. */
  #anchorTime = Number.NaN;
  #wheelPixels = 0;
  /** @type {Map<string, HTMLElement>} */
  #tiles = new Map();
  #tileLayer = createDiv("tiles");
  #path;
  content = createDiv("timeline", this.#tileLayer);
  node = createDiv("scroll-container", this.content);
  zoomInButton = createButton("Zoom in", () => this.#zoomAroundAnchor(2), "repeatable");
  zoomOutButton = createButton("Zoom out", () => this.#zoomAroundAnchor(1 / 2), "repeatable");

  /** @param {string} path of the recording in the API */
  constructor(path) {
    this.#path = path;
    this.node.onscroll = () => this.#renderTiles();
    this.content.addEventListener("pointerdown", (event) => {
      this.#anchorTime = this.getTimeAt(event.clientX);
    });
    this.node.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
  }

  /** @param {number} duration in seconds */
  setDuration(duration) {
    this.duration = duration;
    this.#renderTiles();
  }

  /** Return the time at a horizontal position in the window. @param {number} clientX */
  getTimeAt(clientX) {
    const { left, width } = this.content.getBoundingClientRect();
    return ((clientX - left) / width) * this.duration;
  }

  /** Scroll to `time` if it is out of view, and make it the anchor of the zoom. @param {number} time */
  revealTime(time) {
    this.#anchorTime = time;
    if (!this.#isVisible(time)) this.#scrollToTime(time, 0.1);
  }

  /** Return the position of `time` in the viewport, from 0 to 1 if visible. @param {number} time */
  #getViewportFraction(time) {
    return (time / this.duration) * this.#zoom - this.node.scrollLeft / this.node.clientWidth;
  }

  /** @param {number} time */
  #isVisible(time) {
    const fraction = this.#getViewportFraction(time);
    return fraction >= 0 && fraction <= 1;
  }

  /** @param {number} time @param {number} viewportFraction */
  #scrollToTime(time, viewportFraction) {
    const offset = (time / this.duration) * this.#zoom - viewportFraction;
    this.node.scrollLeft = offset * this.node.clientWidth;
  }

  /** @param {number} factor */
  #zoomAroundAnchor(factor) {
    const { left, width } = this.node.getBoundingClientRect();
    const centreTime = this.getTimeAt(left + width / 2);
    this.#applyZoom(factor, this.#isVisible(this.#anchorTime) ? this.#anchorTime : centreTime, 0.5);
  }

  /** Browsers report a pinch on a trackpad as a wheel event with Ctrl. @param {WheelEvent} event */
  #handleWheel(event) {
    if (!event.ctrlKey) return;
    event.preventDefault();
    this.#wheelPixels += event.deltaY;
    if (Math.abs(this.#wheelPixels) < WHEEL_PIXELS_PER_ZOOM_STEP) return;
    const time = this.getTimeAt(event.clientX);
    this.#applyZoom(this.#wheelPixels < 0 ? 2 : 1 / 2, time, this.#getViewportFraction(time));
    this.#wheelPixels = 0;
  }

  /** @param {number} factor */
  #canZoom(factor) {
    const zoom = this.#zoom * factor;
    return zoom >= 1 && (factor < 1 || this.duration / zoom >= MIN_VIEWPORT_SECONDS);
  }

  /** @param {number} factor @param {number} time @param {number} viewportFraction where `time` ends up */
  #applyZoom(factor, time, viewportFraction) {
    if (!this.#canZoom(factor)) return;
    this.#zoom *= factor;
    this.content.style.width = `${100 * this.#zoom}%`;
    this.#scrollToTime(time, viewportFraction);
    this.#renderTiles();
  }

  #renderTiles() {
    this.zoomInButton.classList.toggle("at-limit", !this.#canZoom(2));
    this.zoomOutButton.classList.toggle("at-limit", !this.#canZoom(1 / 2));
    const tileSeconds = this.duration / this.#zoom;
    const firstIndex = Math.max(0, Math.floor(this.node.scrollLeft / this.node.clientWidth || 0));
    const indices = [firstIndex, firstIndex + 1].filter((index) => index < this.#zoom);
    this.#tiles = new Map(
      indices.map((index) => {
        const key = `${index}/${this.#zoom}`;
        const start = index * tileSeconds;
        return [
          key,
          this.#tiles.get(key) ?? createTile(this.#path, start, start + tileSeconds, this.duration),
        ];
      }),
    );
    reconcileChildren(this.#tileLayer, [...this.#tiles.values()]);
  }
}
