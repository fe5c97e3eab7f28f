/** A visit's recordings: one editor each, which is supplied with the server's segmentation. */

import { requestJson } from "./api.js";
import { createDiv, reconcileChildren } from "./dom.js";
import { RecordingEditor } from "./recording.js";
import { createRefresher } from "./refresher.js";

/** @import {Store} from "./store.js" */
/** @import {Clinic, Segmentation, Visit} from "./types.js" */

/** @param {Clinic} clinic @param {Store<Visit>} store @param {AbortSignal} signal */
export function createRecordingList(clinic, store, signal) {
  /** @type {Map<string, RecordingEditor>} by recording id */
  let editors = new Map();
  const list = createDiv("");
  const errorNode = createDiv("");
  const emptyState = createDiv("empty-state", "Record the patient, or drop audio files here.");
  const refreshSegmentations = createRefresher({
    /** @returns {Promise<Record<string, Segmentation>>} by recording id */
    load: async () =>
      editors.size ? requestJson("GET", `${store.path}/segmentation`, undefined, signal) : {},
    render: (segmentations) => {
      for (const { id, segments } of store.record.recordings) {
        if (!segmentations[id]) continue; // deleted in another tab
        editors.get(id)?.setSegmentation(segmentations[id], { isDetected: segments === null });
      }
    },
    errorNode,
    signal,
  });
  store.watch(
    (visit) => visit.recordings,
    () => {
      editors = new Map(
        store.record.recordings.map((recording) => [
          recording.id,
          editors.get(recording.id) ?? new RecordingEditor(store, recording, clinic.tasks),
        ]),
      );
      const nodes = [...editors.values()].map((editor) => editor.node);
      reconcileChildren(list, nodes.length ? nodes : [emptyState]);
      refreshSegmentations();
    },
  );
  return createDiv("", errorNode, list);
}
