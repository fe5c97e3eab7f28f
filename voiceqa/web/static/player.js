/** Play a time range of a recording, with a playhead on its timeline. */

import { runOrAlert } from "./alerts.js";
import { createButton } from "./buttons.js";
import { createElement } from "./dom.js";

/** @import {Timeline} from "./timeline.js" */

export class Player {
  button = createButton("Play", () => this.toggle(0, Number.POSITIVE_INFINITY));
  playhead = createElement("div", { className: "playhead", hidden: true });
  #endTime = 0;
  #timeline;

  /** @param {string} url of the audio @param {Timeline} timeline */
  constructor(url, timeline) {
    this.#timeline = timeline;
    this.audio = createElement("audio", { src: url, preload: "none" });
    this.audio.onplay = () => this.#render();
    this.audio.onpause = () => this.#render();
  }

  /** Play from `start` to `end` seconds, or pause if playing. @param {number} start @param {number} end */
  toggle(start, end) {
    if (!this.audio.paused) return this.audio.pause();
    for (const audio of document.querySelectorAll("audio")) audio.pause();
    this.audio.currentTime = start;
    this.#endTime = end;
    runOrAlert(this, () =>
      this.audio.play().catch((error) => {
        if (error.name === "AbortError") return; // paused before it started
        this.audio.load(); // resets the error, so that the next attempt fetches the audio again
        this.#render();
        throw new Error(
          "The sound can't be played. Check that voiceqa is running, and the loudspeaker.",
        );
      }),
    );
  }

  #render() {
    if (this.audio.currentTime >= this.#endTime) this.audio.pause();
    const { paused, currentTime } = this.audio;
    this.button.textContent = paused ? "Play" : "Stop";
    this.playhead.hidden = paused;
    if (paused) return;
    this.playhead.style.left = `${(100 * currentTime) / this.#timeline.duration}%`;
    this.#timeline.revealTime(currentTime);
    requestAnimationFrame(() => this.#render());
  }
}
