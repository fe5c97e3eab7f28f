/** The settings screen. */

import { requestJson } from "./api.js";
import { createButton } from "./buttons.js";
import { createDiv, createElement, createParagraph } from "./dom.js";
import { createBoundInput } from "./inputs.js";
import { scanClinic } from "./problems.js";
import { Store } from "./store.js";

/** @import {ScreenContext} from "./types.js" */

/** @param {ScreenContext} context */
export async function createSettingsScreen({ clinic, signal }) {
  const loadPreferences = async () => (await requestJson("GET", "clinic")).preferences;
  const store = new Store("clinic", clinic.preferences, signal, loadPreferences);
  return createDiv(
    "narrow",
    createElement("h1", {}, "Settings"),
    createBoundInput(store, {
      name: "reading",
      label: "The text that patients read",
      type: "text",
      className: "tall",
    }),
    createParagraph(
      "note",
      "The model was trained on the six CAPE-V sentences. If your clinic uses them, paste them here.",
    ),
    createBoundInput(store, {
      name: "rate_blind",
      label: "Hide the model's ratings until I have entered my own",
      type: "checkbox",
    }),
    createParagraph(
      "note",
      `Everything is stored in ${clinic.directory}. To back it up, copy that folder.`,
    ),
    createButton("Read the folder again", async () => {
      await scanClinic();
      location.hash = "#/";
    }),
  );
}
