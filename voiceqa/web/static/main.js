/** The entry point: install the global listeners, and route on the URL fragment. */

import { clearTransientAlerts, getErrorMessage } from "./alerts.js";
import { requestJson } from "./api.js";
import { suppressRepeatedActivation } from "./buttons.js";
import { createDiv, createElement, createParagraph, setChildren } from "./dom.js";
import { commitDrafts, flushEdits, guardUnload } from "./edit-queue.js";
import { listenForDrops } from "./file-drop.js";
import { pollModelStatus } from "./model-status.js";
import { createPatientScreen } from "./patient.js";
import { createPatientListScreen } from "./patients.js";
import { createSettingsScreen } from "./settings.js";
import { reloadStores } from "./store.js";
import { createVisitScreen } from "./visit.js";

/** @import {ScreenContext} from "./types.js" */

/** @type {Record<string, (context: ScreenContext) => Promise<Node>>} */
const ROUTES = {
  patients: createPatientScreen,
  visits: createVisitScreen,
  settings: createSettingsScreen,
};
const screen = /** @type {HTMLElement} */ (document.getElementById("screen"));
let screenController = new AbortController();
let screenUrl = location.href;
let navigationCount = 0;

async function renderRoute() {
  const navigationIndex = ++navigationCount;
  const canLeave = await flushEdits();
  if (navigationIndex !== navigationCount) return;
  if (!canLeave) return history.pushState(null, "", screenUrl);

  screenUrl = location.href;
  screenController.abort();
  screenController = new AbortController();
  const { signal } = screenController;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  commitDrafts(); // any that were begun while the queue drained
  screen.inert = true;
  const [, routeName, id] = location.hash.split("/");
  const createScreen = ROUTES[routeName] ?? createPatientListScreen;
  const content = await requestJson("GET", "clinic")
    .then((clinic) => createScreen({ clinic, id: encodeURIComponent(id), signal }))
    .catch(createErrorScreen);
  if (signal.aborted) return;

  clearTransientAlerts();
  setChildren(screen, content);
  screen.inert = false;
  scrollTo(0, 0);
  const focusTarget = /** @type {HTMLElement} */ (screen.querySelector("[autofocus]") ?? screen);
  focusTarget.focus({ preventScroll: true });
}

/** @param {unknown} error */
function createErrorScreen(error) {
  return createDiv(
    "empty-state",
    createParagraph("", getErrorMessage(error)),
    createElement("a", { href: "#/" }, "All patients"),
  );
}

suppressRepeatedActivation();
guardUnload();
listenForDrops(window);
addEventListener("focus", reloadStores);
addEventListener("hashchange", renderRoute);
renderRoute();
pollModelStatus();
