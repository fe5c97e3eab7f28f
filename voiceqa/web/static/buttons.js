/** Buttons that act once per intent, despite a double click or a held key. */

import { runOrAlert } from "./alerts.js";
import { createElement } from "./dom.js";

/**
 * Create a button that ignores clicks while `action` is pending, and shows the error it throws.
 * @param {string} text @param {() => unknown} action
 * @param {string} [className] "repeatable" lets each click of a double click count
 */
export function createButton(text, action, className = "") {
  const button = createElement("button", { type: "button", className }, text);
  button.onclick = async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true"; // `disabled` would drop the keyboard focus
    await runOrAlert(button, action);
    button.ariaDisabled = null;
  };
  return button;
}

/**
 * Cancel the second click of a double click, and the auto-repeat of Enter, on buttons and links.
 * The listeners are global, because the first click may put another button under the pointer.
 */
export function suppressRepeatedActivation() {
  /** @param {UIEvent} event */
  function suppressIfRepeated(event) {
    const isRepeated =
      event instanceof KeyboardEvent ? event.repeat && event.key === "Enter" : event.detail > 1;
    if (isRepeated && /** @type {Element} */ (event.target).closest("a, button:not(.repeatable)")) {
      event.preventDefault();
      event.stopPropagation();
    }
  }
  for (const eventType of /** @type {const} */ (["mousedown", "click", "keydown"])) {
    addEventListener(eventType, suppressIfRepeated, { capture: true });
  }
}
