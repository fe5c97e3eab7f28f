/** The WAV encoder. */

const WAVE_FORMAT_IEEE_FLOAT = 3;
const BYTES_PER_SAMPLE = Float32Array.BYTES_PER_ELEMENT;

/**
 * Encode samples as a 32-bit float WAV file.
 * @param {Float32Array[][]} blocks indexed by block, then by channel
 * @param {number} sampleRate in Hz
 */
export function encodeWav(blocks, sampleRate) {
  // An audio interface may have the microphone on either input, so keep both if they differ.
  const isStereo = blocks.some(([left, right]) =>
    right?.some((sample, index) => sample !== left[index]),
  );
  const channelCount = isStereo ? 2 : 1;
  const frameCount = blocks.reduce((count, [left]) => count + left.length, 0);
  const samples = new Float32Array(channelCount * frameCount);
  let offset = 0;
  for (const [left, right = left] of blocks) {
    left.forEach((sample, index) => {
      samples[offset++] = sample;
      if (isStereo) samples[offset++] = right[index];
    });
  }
  const bytesPerFrame = BYTES_PER_SAMPLE * channelCount;
  return new Blob([
    "RIFF",
    Uint32Array.of(36 + samples.byteLength), // 36 header bytes follow this field
    "WAVEfmt ",
    Uint32Array.of(16), // the size of the fmt chunk
    Uint16Array.of(WAVE_FORMAT_IEEE_FLOAT, channelCount),
    Uint32Array.of(sampleRate, bytesPerFrame * sampleRate),
    Uint16Array.of(bytesPerFrame, 8 * BYTES_PER_SAMPLE),
    "data",
    Uint32Array.of(samples.byteLength),
    samples,
  ]);
}
