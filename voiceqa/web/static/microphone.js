/** Capture raw microphone audio. Any processing or lossy encoding would change the ratings. */

/** @type {Record<string, string>} by the name of the exception from getUserMedia */
const ERROR_MESSAGES = {
  NotAllowedError:
    "The browser may not use the microphone. Allow it in the address bar, and try again.",
  NotFoundError: "No microphone was found. Plug one in, and try again.",
  NotReadableError: "Another program is using the microphone. Close it, and try again.",
};
/** @type {Record<string, string>} the browser's audio processing, by the name of its constraint */
const PROCESSING_LABELS = {
  echoCancellation: "echo cancellation",
  noiseSuppression: "noise suppression",
  autoGainControl: "gain control",
  voiceIsolation: "voice isolation",
};

/** @typedef {Awaited<ReturnType<typeof openMicrophone>>} Microphone */

/**
 * @param {(channels: Float32Array[]) => void} onBlock receives each block of samples
 * @param {() => void} onDisconnect called if the device is unplugged or stops delivering samples
 */
export async function openMicrophone(onBlock, onDisconnect) {
  const constraintNames = Object.keys(PROCESSING_LABELS);
  const audio = Object.fromEntries(constraintNames.map((name) => [name, false]));
  const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
    throw new Error(
      ERROR_MESSAGES[error.name] ?? `The microphone can't be opened (${error.message}).`,
    );
  });
  const [track] = stream.getAudioTracks();
  const settings = track.getSettings();
  // Use the device's sample rate, if the browser reports it, to avoid resampling.
  const context = new AudioContext({ sampleRate: settings.sampleRate });
  await context.audioWorklet.addModule("static/capture-worklet.js");
  const captureNode = new AudioWorkletNode(context, "capture", { numberOfOutputs: 0 });
  captureNode.port.onmessage = (event) => onBlock(event.data);
  context.createMediaStreamSource(stream).connect(captureNode);
  track.onended = track.onmute = onDisconnect;
  return {
    sampleRate: context.sampleRate,
    /** Constraints are only requests, so this lists the processing that the browser left on. */
    activeProcessing: Object.entries(settings).flatMap(([name, value]) =>
      value && name in PROCESSING_LABELS ? [PROCESSING_LABELS[name]] : [],
    ),
    close() {
      track.onended = track.onmute = captureNode.port.onmessage = null;
      track.stop();
      context.close();
    },
  };
}
