/** An audio worklet that posts the microphone's samples, unchanged, to the main thread. */

// One message per 128-frame quantum would let a busy main thread fall behind the microphone.
const BLOCK_FRAME_COUNT = 4096;

// @ts-expect-error TypeScript has no types for the audio worklet scope.
class CaptureProcessor extends AudioWorkletProcessor {
  /** @type {Float32Array[]} by channel */
  #block = [];
  #frameCount = 0;

  /** @param {Float32Array[][]} inputs */
  process([channels]) {
    if (!channels.length) return true;
    if (!this.#frameCount) this.#block = channels.map(() => new Float32Array(BLOCK_FRAME_COUNT));
    this.#block.forEach((samples, index) => {
      samples.set(channels[index] ?? channels[0], this.#frameCount);
    });
    this.#frameCount = (this.#frameCount + channels[0].length) % BLOCK_FRAME_COUNT;
    // @ts-expect-error as above
    if (!this.#frameCount) this.port.postMessage(this.#block);
    return true;
  }
}

// @ts-expect-error as above
registerProcessor("capture", CaptureProcessor);
