/** The client's copy of a stored record: the last state that the server reported, never a draft. */

import { requestJson } from "./api.js";
import { enqueueWrite } from "./edit-queue.js";

/** @type {Set<Store<any>>} those of the current screen */
const activeStores = new Set();

/** Fetch the current screen's records again, to show the edits made in other tabs. */
export function reloadStores() {
  for (const store of activeStores) store.reload();
}

/** @template R the record's type */
export class Store {
  /** @type {(() => void)[]} */
  #listeners = [];
  #load;
  /** A logical clock, which orders the responses. */
  #clock = 0;
  #recordTime = 0;

  /**
   * @param {string} path of the record in the API
   * @param {R} record
   * @param {AbortSignal} signal of the screen
   * @param {() => Promise<R>} [load] by default, a GET of `path`
   */
  constructor(path, record, signal, load = () => requestJson("GET", path)) {
    this.path = path;
    this.record = record;
    this.#load = load;
    if (!signal.aborted) activeStores.add(this);
    signal.addEventListener("abort", () => activeStores.delete(this));
  }

  /** Call `listener` now, and after each response. @param {() => void} listener */
  subscribe(listener) {
    this.#listeners.push(listener);
    listener();
  }

  /**
   * Call `listener` now, and whenever the JSON of a part of the record changes.
   * @param {(record: R) => unknown} select @param {() => void} listener
   */
  watch(select, listener) {
    let previousJson = "";
    this.subscribe(() => {
      const json = JSON.stringify(select(this.record));
      if (json === previousJson) return;
      previousJson = json;
      listener();
    });
  }

  /**
   * Store a response, unless a newer one has arrived first.
   * @param {R} record @param {number} [time] when a read began; by default now, as for a write
   */
  setRecord(record, time = ++this.#clock) {
    if (time < this.#recordTime) return;
    this.#recordTime = time;
    this.record = record;
    for (const listener of [...this.#listeners]) listener();
  }

  /** Fetch the record. A failure keeps the last known state, and the next write reports it. */
  async reload() {
    const startTime = ++this.#clock;
    const record = await this.#load().catch(() => null);
    if (record) this.setRecord(record, startTime);
  }

  /**
   * Enqueue a request that returns the updated record.
   * @param {string} method @param {string} subpath @param {object | Blob} [body]
   */
  write(method, subpath, body) {
    return enqueueWrite(async () => {
      const response = await requestJson(method, this.path + subpath, body);
      this.setRecord(response);
      return response;
    });
  }
}
