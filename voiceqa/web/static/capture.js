/** Record takes from the microphone, and show its level. */

import { createElement } from "./dom.js";
import { openMicrophone } from "./microphone.js";
import { encodeWav } from "./wav.js";

/** @import {Microphone} from "./microphone.js" */

/**
 * @typedef {object} CaptureListeners
 * @property {() => void} onClip called once per take
 * @property {() => void} onMaxDuration
 * @property {() => void} onDisconnect
 */

const MAX_SECONDS = 600;
const CLIPPING_THRESHOLD = 0.99;
const METER_FLOOR_DB = -60;
const METER_DECAY_DB_PER_SECOND = 30;

export class Capture {
  meter = createElement("meter", {
    min: METER_FLOOR_DB,
    max: 0,
    high: -3,
    optimum: -20,
    value: METER_FLOOR_DB,
    ariaLabel: "Level",
  });
  timer = createElement("span", { role: "timer" });
  /** @type {Microphone | null} null while closed or disconnected */
  microphone = null;
  /** @type {Float32Array[][] | null} null while not recording */
  #blocks = null;
  #sampleRate = 0;
  #hasClipped = false;
  #levelDb = METER_FLOOR_DB;
  #listeners;

  /** @param {CaptureListeners} listeners */
  constructor(listeners) {
    this.#listeners = listeners;
  }

  get isRecording() {
    return this.#blocks !== null;
  }

  async open() {
    this.microphone = await openMicrophone(
      (channels) => this.#handleBlock(channels),
      () => {
        this.close();
        this.#listeners.onDisconnect();
      },
    );
    this.#sampleRate = this.microphone.sampleRate;
  }

  /** Release the microphone. `stop` still returns what was recorded. */
  close() {
    this.microphone?.close();
    this.microphone = null;
    this.meter.value = METER_FLOOR_DB;
  }

  start() {
    this.#blocks = [];
    this.#hasClipped = false;
  }

  /** Return the take as a WAV file. */
  stop() {
    const blocks = this.#blocks ?? [];
    this.cancel();
    return encodeWav(blocks, this.#sampleRate);
  }

  cancel() {
    this.#blocks = null;
    this.timer.textContent = "";
  }

  /** @param {Float32Array[]} channels */
  #handleBlock(channels) {
    let peak = 0;
    for (const samples of channels)
      for (const sample of samples) peak = Math.max(peak, Math.abs(sample));
    const blockSeconds = channels[0].length / this.#sampleRate;
    const decayedDb = this.#levelDb - METER_DECAY_DB_PER_SECOND * blockSeconds;
    this.#levelDb = Math.max(20 * Math.log10(peak), decayedDb, METER_FLOOR_DB);
    this.meter.value = Math.round(this.#levelDb);
    if (!this.#blocks) return;
    this.#blocks.push(channels);
    const seconds = this.#blocks.length * blockSeconds;
    const timerText = `${Math.floor(seconds)} s`;
    if (this.timer.textContent !== timerText) this.timer.textContent = timerText;
    if (peak >= CLIPPING_THRESHOLD && !this.#hasClipped) {
      this.#hasClipped = true;
      this.#listeners.onClip();
    }
    if (seconds >= MAX_SECONDS) this.#listeners.onMaxDuration();
  }
}
