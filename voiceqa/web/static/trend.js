/** The longitudinal report, embedded in the patient screen. */

import { createDiv, createElement } from "./dom.js";
import { listenForDrops } from "./file-drop.js";

/** @param {string} reportUrl */
export function createTrendReport(reportUrl) {
  const frame = createElement("iframe", { src: reportUrl, title: "The ratings over the visits" });
  frame.onload = () => {
    const root = frame.contentDocument?.documentElement;
    if (!root || !frame.contentWindow) return; // the request failed
    listenForDrops(frame.contentWindow);
    // Fit the frame to its content, so that the screen has one scroll bar.
    new ResizeObserver(() => {
      frame.style.height = `${root.offsetHeight + 1}px`;
    }).observe(root);
  };
  const printLink = createElement(
    "a",
    { className: "button", href: `${reportUrl}?acoustics`, target: "_blank" },
    "Open to print",
  );
  const heading = createElement("h2", { className: "grow" }, "Over time");
  return createDiv("", createDiv("row", heading, printLink), frame);
}
