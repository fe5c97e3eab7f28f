/**
 * The recording dialog. Each `show` method is a state. A step's first take is saved on Stop. A later
 * take, or an interrupted one, stays a draft until the user decides, so it never displaces another.
 */

import { getErrorMessage } from "./alerts.js";
import { generateId, requestJson } from "./api.js";
import { createButton } from "./buttons.js";
import { Capture } from "./capture.js";
import { confirmAction, openDialog } from "./dialogs.js";
import { createDiv, createElement, createParagraph, downloadBlob, setChildren } from "./dom.js";
import { addDraft, removeDraft } from "./edit-queue.js";
import { listRecorderSteps } from "./recorder-steps.js";
import { uploadRecording } from "./uploads.js";

/** @import {Store} from "./store.js" */
/** @import {Clinic, TakeCheck, Visit} from "./types.js" */
/** @typedef {{id: string, blob: Blob}} Take */

const MICROPHONE_INSTRUCTIONS =
  "Hold the microphone a hand's width from the mouth, a little to the side. The bar should move, but not fill.";

/** @param {Clinic} clinic @param {Store<Visit>} store @param {AbortSignal} signal of the screen */
export async function openRecorder(clinic, store, signal) {
  await new Recorder(clinic, store).open(signal);
}

class Recorder {
  #steps;
  #store;
  #stepIndex = 0;
  /** The take that was last saved in this step, which is the only one that a retake replaces. */
  #savedTakeId = "";
  #hasUnsavedAudio = false;
  /** Settles once the last save has succeeded or failed. */
  #lastSave = Promise.resolve();
  /** @type {Promise<boolean> | null} the answer to "Discard this take?", while it is being asked */
  #pendingConfirmation = null;
  #draft = { confirmDiscard: () => this.#confirmDiscard() };
  #capture = new Capture({
    onClip: () =>
      this.#status.append(
        createParagraph("warning", "The sound is clipping. Lower the gain, or move back."),
      ),
    onMaxDuration: () => this.#stopRecording(),
    onDisconnect: () => this.#handleDisconnect(),
  });
  #heading = createElement("h2");
  #prompt = createDiv("prompt");
  #processingWarning = createDiv("");
  #status = createElement("div", { role: "status" });
  #buttonRow = createDiv("row");
  /** @type {HTMLDialogElement | null} */
  #dialog = null;

  /** @param {Clinic} clinic @param {Store<Visit>} store */
  constructor(clinic, store) {
    this.#steps = listRecorderSteps(clinic);
    this.#store = store;
  }

  get #step() {
    return this.#steps[this.#stepIndex];
  }

  /** @param {AbortSignal} signal */
  async open(signal) {
    await this.#openMicrophone();
    if (signal.aborted) return this.#capture.close();
    const dialog = openDialog(
      "Record",
      this.#heading,
      this.#prompt,
      createDiv("level", this.#capture.meter, this.#capture.timer),
      this.#processingWarning,
      this.#status,
      this.#buttonRow,
    );
    dialog.className = "recorder";
    // Browsers let a `cancel` listener block only the first Escape, so intercept the key itself.
    /** @param {KeyboardEvent} event */
    const interceptEscape = (event) => {
      if (event.key !== "Escape" || document.querySelector("dialog:last-of-type") !== dialog)
        return;
      event.preventDefault();
      if (!event.repeat) this.#requestClose();
    };
    addEventListener("keydown", interceptEscape);
    dialog.addEventListener("close", () => {
      removeEventListener("keydown", interceptEscape);
      this.#capture.close();
      this.#setUnsaved(false);
    });
    this.#dialog = dialog;
    this.#goToStep(0);
  }

  async #openMicrophone() {
    await this.#capture.open();
    const processing = this.#capture.microphone?.activeProcessing.join(", ");
    const message = `The browser did not turn off its ${processing}, which changes the ratings. Use another browser, or record elsewhere and add the file.`;
    setChildren(this.#processingWarning, processing && createParagraph("warning", message));
  }

  /** @param {boolean} hasUnsavedAudio */
  #setUnsaved(hasUnsavedAudio) {
    this.#hasUnsavedAudio = hasUnsavedAudio;
    (hasUnsavedAudio ? addDraft : removeDraft)(this.#draft);
  }

  async #confirmDiscard() {
    await this.#lastSave; // an upload in progress can't be discarded
    if (!this.#hasUnsavedAudio) return true;
    this.#pendingConfirmation ??= confirmAction(
      "Discard this take?",
      "It has not been saved. Takes that were saved are kept.",
      "Discard",
    ).finally(() => {
      this.#pendingConfirmation = null;
    });
    return this.#pendingConfirmation;
  }

  async #requestClose() {
    if (await this.#confirmDiscard()) this.#dialog?.close();
  }

  /** Return the ids of the saved takes that a new take of this step may replace. */
  #findEarlierTakeIds() {
    const { task, fileStem } = this.#step;
    // A recording from before tasks were stored is recognised by its name.
    const ids = this.#store.record.recordings
      .filter((recording) => recording.task === task || recording.name === `${fileStem}.wav`)
      .map((recording) => recording.id);
    return ids.includes(this.#savedTakeId) ? [this.#savedTakeId] : ids;
  }

  /** Return a name that no remaining recording has. @param {string[]} [replacedIds] */
  #makeFilename(replacedIds = []) {
    const recordings = this.#store.record.recordings.filter(({ id }) => !replacedIds.includes(id));
    for (let index = 1; ; index++) {
      const filename = `${this.#step.fileStem}${index > 1 ? ` ${index}` : ""}.wav`;
      if (!recordings.some(({ name }) => name === filename)) return filename;
    }
  }

  /**
   * Replace the status and the buttons. The first button is the default, and gets the focus.
   * @param {string} text @param {string[]} warnings @param {Record<string, () => unknown>} actions by label
   */
  #render(text, warnings, actions) {
    const warningNodes = warnings.map((warning) => createParagraph("warning", warning));
    setChildren(this.#status, text && createParagraph("", text), ...warningNodes);
    const buttons = Object.entries(actions).map(([label, action], index) =>
      createButton(label, action, index ? "" : "primary"),
    );
    setChildren(this.#buttonRow, ...buttons);
    buttons[0]?.focus();
  }

  /** Close the dialog after the last step. @param {number} index */
  #goToStep(index) {
    if (index === this.#steps.length) return this.#dialog?.close();
    this.#stepIndex = index;
    this.#savedTakeId = "";
    this.#heading.textContent = `${index + 1} of ${this.#steps.length}: ${this.#step.title}`;
    const lines = this.#step.prompt.split("\n").filter(Boolean);
    setChildren(this.#prompt, ...lines.map((line) => createParagraph("", line)));
    this.#showIdle();
  }

  /** @param {string} [text] @param {string[]} [warnings] */
  #showIdle(text = MICROPHONE_INSTRUCTIONS, warnings = []) {
    this.#setUnsaved(false);
    const start = () => this.#startRecording();
    const goToNextStep = () => this.#goToStep(this.#stepIndex + 1);
    const nextLabel = this.#stepIndex + 1 < this.#steps.length ? "Next" : "Finish";
    const startLabel = this.#capture.microphone?.activeProcessing.length ? "Start anyway" : "Start";
    /** @type {Record<string, () => unknown>} */
    const actions = this.#savedTakeId
      ? { [nextLabel]: goToNextStep, Retake: start }
      : { [startLabel]: start, Skip: goToNextStep };
    this.#render(text, warnings, { ...actions, Close: () => this.#requestClose() });
  }

  #discardTake() {
    this.#capture.cancel();
    this.#showIdle(this.#findEarlierTakeIds().length ? "The earlier take is kept." : undefined);
  }

  async #startRecording() {
    if (!this.#capture.microphone) {
      this.#render("Opening the microphone…", [], {});
      try {
        await this.#openMicrophone();
      } catch (error) {
        return this.#showIdle("", [getErrorMessage(error)]);
      }
      if (!this.#dialog?.open) return this.#capture.close();
    }
    this.#capture.start();
    this.#setUnsaved(true);
    this.#render("Recording…", [], {
      Stop: () => this.#stopRecording(),
      Cancel: () => this.#discardTake(),
    });
  }

  #stopRecording() {
    return this.#submitTake({ id: generateId(), blob: this.#capture.stop() });
  }

  #handleDisconnect() {
    const cause = "The microphone was unplugged or switched off";
    if (this.#capture.isRecording) {
      const take = { id: generateId(), blob: this.#capture.stop() };
      this.#render("", [`${cause}, so this take is incomplete. It has not been saved.`], {
        "Discard the take": () => this.#discardTake(),
        "Use it anyway": () => this.#submitTake(take),
      });
    } else if (!this.#hasUnsavedAudio) {
      this.#showIdle("", [`${cause}. Connect it before the next take.`]);
    }
  }

  /** Check the sound, and save the take unless the step has another. @param {Take} take */
  async #submitTake(take) {
    this.#render("Checking the sound…", [], {});
    /** @type {TakeCheck} */
    const check = await requestJson("POST", `takes/check?task=${this.#step.task}`, take.blob).catch(
      (error) => ({
        has_voice: false,
        warnings: [`The sound was not checked. ${getErrorMessage(error)}`],
      }),
    );
    const isDiscarded = (await this.#pendingConfirmation) || !this.#dialog?.open;
    if (isDiscarded) return;
    const earlierIds = this.#findEarlierTakeIds();
    if (earlierIds.length) this.#showReplaceQuestion(take, check, earlierIds);
    else await this.#saveTake(take, check, []);
  }

  /** @param {Take} take @param {TakeCheck} check @param {string[]} earlierIds */
  #showReplaceQuestion(take, check, earlierIds) {
    const isSingle = earlierIds.length === 1;
    const earlierTakes = isSingle ? "the earlier take" : `the ${earlierIds.length} earlier takes`;
    const replace = { [`Replace ${earlierTakes}`]: () => this.#saveTake(take, check, earlierIds) };
    const discard = { "Discard the new take": () => this.#discardTake() };
    const keepAll = {
      [isSingle ? "Keep both" : "Keep all"]: () => this.#saveTake(take, check, []),
    };
    this.#render(
      `Should this take replace ${earlierTakes}? All takes that you keep are rated together.`,
      check.warnings,
      check.has_voice
        ? { ...replace, ...discard, ...keepAll }
        : { ...discard, ...replace, ...keepAll },
    );
  }

  /** @param {Take} take @param {TakeCheck} check @param {string[]} replacedIds */
  #saveTake(take, check, replacedIds) {
    this.#lastSave = this.#uploadTake(take, check, replacedIds);
    return this.#lastSave;
  }

  /** @param {Take} take @param {TakeCheck} check @param {string[]} replacedIds */
  async #uploadTake(take, check, replacedIds) {
    const name = this.#makeFilename(replacedIds);
    this.#render("Saving…", [], {});
    try {
      await uploadRecording(
        this.#store,
        take.blob,
        { id: take.id, name, task: this.#step.task },
        replacedIds,
      );
      this.#savedTakeId = take.id;
      this.#showIdle("Saved.", check.warnings);
    } catch (error) {
      this.#render("Not saved.", [getErrorMessage(error)], {
        "Try again": () => this.#saveTake(take, check, replacedIds),
        "Download the take": () => downloadBlob(take.blob, name),
        Retake: async () => (await this.#confirmDiscard()) && this.#startRecording(),
        Close: () => this.#requestClose(),
      });
    }
  }
}
