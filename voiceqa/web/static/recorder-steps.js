/** The steps of the guided recorder. The user can skip any of them. */

/** @import {Clinic} from "./types.js" */

/**
 * @typedef {object} RecorderStep
 * @property {string} title
 * @property {string} task declared for the step's recordings
 * @property {string} fileStem of their names
 * @property {string} prompt for the patient
 */

/** @param {Clinic} clinic @returns {RecorderStep[]} */
export function listRecorderSteps({ preferences }) {
  return [
    {
      title: "A sustained /a/",
      task: "a",
      fileStem: "vowel a",
      prompt: "Take a breath, and say “aaah” for 3 to 5 seconds, in your everyday voice.",
    },
    { title: "Reading aloud", task: "speech", fileStem: "reading", prompt: preferences.reading },
  ];
}
