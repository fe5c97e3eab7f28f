/** The banner that is shown until the server has loaded the model. */

import { runOrAlert } from "./alerts.js";
import { requestJson } from "./api.js";
import { createButton } from "./buttons.js";
import { setChildren } from "./dom.js";

/** @import {Clinic} from "./types.js" */

const POLL_INTERVAL_MS = 1000;
const banner = /** @type {HTMLElement} */ (document.getElementById("model-status"));

export function pollModelStatus() {
  return runOrAlert(banner, async () => {
    /** @type {Clinic} */
    const { notice, has_load_error: hasLoadError } = await requestJson("GET", "clinic");
    const retryButton = createButton("Try again", () =>
      requestJson("POST", "model", {}).then(pollModelStatus),
    );
    setChildren(
      banner,
      notice,
      notice && " You can record meanwhile. ",
      hasLoadError && retryButton,
    );
    banner.hidden = !notice;
    if (notice && !hasLoadError) setTimeout(pollModelStatus, POLL_INTERVAL_MS);
  });
}
