/** The plots of a time range of a recording: its waveform, its spectrogram and its time axis. */

import { requestJson } from "./api.js";
import { createDiv, createElement } from "./dom.js";

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const TICK_INTERVALS_SECONDS = [0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300];
const MAX_TICK_INTERVAL_SECONDS = 600;
const MAX_TICKS_PER_TILE = 9;

/** Tiles load one at a time, which leaves the browser's other connections free for writes. */
let tileQueueTail = Promise.resolve();

/**
 * Position `node` over a time range of the timeline. All times are in seconds.
 * @param {HTMLElement} node @param {number} start @param {number} end
 * @param {number} duration of the recording
 */
export function positionOnTimeline(node, start, end, duration) {
  node.style.left = `${(100 * start) / duration}%`;
  node.style.width = `${(100 * (end - start)) / duration}%`;
  return node;
}

/**
 * Create the plots of a time range. They are loaded only if the tile is in the document by then.
 * @param {string} path of the recording in the API
 * @param {number} start @param {number} end @param {number} duration of the recording
 */
export function createTile(path, start, end, duration) {
  const polygon = document.createElementNS(SVG_NAMESPACE, "polygon");
  polygon.setAttribute("vector-effect", "non-scaling-stroke");
  const waveform = document.createElementNS(SVG_NAMESPACE, "svg");
  waveform.setAttribute("viewBox", "0 -1 1000 2");
  waveform.setAttribute("preserveAspectRatio", "none");
  waveform.append(polygon);
  const spectrogram = createElement("img", { alt: "" });
  const tile = createDiv("tile", waveform, spectrogram, createTimeAxis(start, end));
  const query = `start=${start}&end=${Math.min(end, duration)}`;

  async function loadPlots() {
    if (!tile.isConnected) return;
    const response = await requestJson("GET", `${path}/waveform?${query}`);
    polygon.setAttribute("points", response.waveform_polygon);
    spectrogram.src = `api/${path}/spectrogram.png?${query}`;
    await new Promise((resolve) => {
      spectrogram.onload = spectrogram.onerror = resolve;
    });
  }
  tileQueueTail = tileQueueTail.then(loadPlots).catch((error) => {
    spectrogram.replaceWith(createDiv("note plot-error", error.message));
  });
  return positionOnTimeline(tile, start, end, duration);
}

/** @param {number} start @param {number} end in seconds */
function createTimeAxis(start, end) {
  const interval =
    TICK_INTERVALS_SECONDS.find((seconds) => (end - start) / seconds <= MAX_TICKS_PER_TILE) ??
    MAX_TICK_INTERVAL_SECONDS;
  const axis = createDiv("ticks");
  for (let index = Math.ceil(start / interval); index * interval < end; index++) {
    const time = index * interval;
    const label = createElement("span", {}, `${Number(time.toFixed(1))} s`);
    axis.append(positionOnTimeline(label, time - start, time - start + interval, end - start));
  }
  return axis;
}
