/** Modal dialogs. */

import { createButton } from "./buttons.js";
import { createDiv, createElement, createParagraph } from "./dom.js";

/** @import {Child} from "./dom.js" */

/**
 * Open a modal dialog, which is removed from the document when it closes.
 * @param {string} title @param {Child[]} children
 */
export function openDialog(title, ...children) {
  const dialog = createElement("dialog", { ariaLabel: title }, ...children);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Ask the user to confirm a destructive action. Cancel has the initial focus.
 * @param {string} question @param {string} consequence @param {string} confirmLabel
 * @returns {Promise<boolean>}
 */
export function confirmAction(question, consequence, confirmLabel) {
  return new Promise((resolve) => {
    const dialog = openDialog(
      question,
      createElement("h2", {}, question),
      createParagraph("", consequence),
      createDiv(
        "row",
        createButton("Cancel", () => dialog.close()),
        createButton(confirmLabel, () => dialog.close("yes"), "primary danger"),
      ),
    );
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"));
  });
}

/** @param {string} name of the record @param {string} consequence what else is deleted */
export function confirmDeletion(name, consequence) {
  return confirmAction(`Delete ${name}?`, `${consequence} This can't be undone.`, "Delete");
}
