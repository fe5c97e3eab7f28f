const SHIFT_STEP_COUNT = 10;
// A focused range input would take these for changes of its value.
const SCROLL_KEYS = ["PageUp", "PageDown", "Home", "End"];

/** @template {HTMLElement} T @param {string} id @param {new () => T} _type */
function getElement(id, _type) {
  return /** @type {T} */ (document.getElementById(id));
}

/** @type {Manifest} */
const manifest = JSON.parse(getElement("manifest", HTMLScriptElement).text);
const { playlist } = manifest;
const store = new AnswerStore(manifest);
const audio = getElement("audio", HTMLAudioElement);
const message = getElement("message", HTMLElement);
const scalesFieldset = getElement("scales", HTMLFieldSetElement);
const unratableInput = getElement("unratable", HTMLInputElement);
const commentInput = getElement("comment", HTMLInputElement);
const fileInput = getElement("load-file", HTMLInputElement);
const anchorButtons = [...document.querySelectorAll("button")].filter(
  (button) => button.dataset.anchor,
);
const scales = [...scalesFieldset.querySelectorAll("div")]
  .filter((row) => row.dataset.scale)
  .map((row) => ({
    row,
    name: row.dataset.scale ?? "",
    inputs: [...row.querySelectorAll("input")],
  }));

/** @type {"introduction" | "item" | "end"} */
let screenName = "introduction";
let itemIndex = 0;
let playingId = "";
/** What was typed on the focused scale, if it starts a longer value: "-", or the "1" of "10". */
let typedPrefix = "";
/** The ids whose playback has started or failed, which unlocks their controls. */
const startedIds = new Set();

/** Return what the item at `index` still needs, or "" if it is done. @param {number} index */
function describeMissingInput(index) {
  const answer = store.get(playlist[index]);
  if (answer.is_unratable) {
    return answer.comment.trim() ? "" : "Say in the comment why it can't be rated.";
  }
  if (!answer.is_played) return "Listen to the whole recording first.";
  return scales.every(({ name }) => Object.hasOwn(answer.ratings, name))
    ? ""
    : "Rate it on every scale first.";
}

function renderProgress() {
  const doneCount = playlist.filter((_, index) => !describeMissingInput(index)).length;
  getElement("progress", HTMLProgressElement).value = doneCount;
  getElement("progress-text", HTMLElement).textContent = `${doneCount} of ${playlist.length} done`;
  getElement("storage-alert", HTMLElement).hidden = store.isPersistent;
}

function renderItem() {
  const id = playlist[itemIndex];
  const answer = store.get(id);
  const isUnlocked = startedIds.has(id) || answer.is_played || answer.updated_ms > 0;
  getElement("item-title", HTMLElement).textContent = `Item ${itemIndex + 1} of ${playlist.length}`;
  getElement("back", HTMLButtonElement).disabled = itemIndex === 0;
  getElement("remarks", HTMLFieldSetElement).disabled = !isUnlocked;
  scalesFieldset.disabled = !isUnlocked || answer.is_unratable;
  unratableInput.checked = answer.is_unratable;
  if (commentInput.value !== answer.comment) commentInput.value = answer.comment;
  for (const { row, name, inputs } of scales) {
    const value = Object.hasOwn(answer.ratings, name) ? answer.ratings[name] : undefined;
    row.classList.toggle("rated", value !== undefined);
    for (const input of inputs) {
      if (input.type === "radio") input.checked = Number(input.value) === value;
      else input.value = String(value ?? input.min);
    }
  }
}

/** @param {typeof screenName} name */
function showScreen(name) {
  screenName = name;
  audio.pause();
  message.textContent = "";
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== name;
  getElement("help", HTMLElement).hidden = name === "introduction";
  renderProgress();
}

/** @param {number} index */
function showItem(index) {
  itemIndex = index;
  showScreen("item");
  renderItem();
  getElement("playback", HTMLProgressElement).value = 0;
  if (store.get(playlist[index]).is_played) focusUnratedScale();
  else playAudio(playlist[index]);
}

function showFirstOpenItem() {
  const index = playlist.findIndex((_, index) => describeMissingInput(index));
  if (index < 0) showScreen("end");
  else showItem(index);
}

function findUnplayedAnchor() {
  return anchorButtons.find((button) => !button.classList.contains("played"));
}

function startTest() {
  const hasAnswers = playlist.some((id) => store.get(id).updated_ms);
  const unplayed = findUnplayedAnchor();
  if (unplayed && !hasAnswers) {
    message.textContent = "Listen to each example first.";
    unplayed.focus();
  } else showFirstOpenItem();
}

function showNextItem() {
  message.textContent = describeMissingInput(itemIndex);
  if (message.textContent) {
    if (unratableInput.checked) commentInput.focus();
    else focusUnratedScale();
  } else if (itemIndex + 1 < playlist.length) showItem(itemIndex + 1);
  else showFirstOpenItem();
}

function showPreviousItem() {
  if (screenName === "end") showItem(playlist.length - 1);
  else if (screenName === "item" && itemIndex > 0) showItem(itemIndex - 1);
}

/** Play from the start. @param {string} id */
function playAudio(id) {
  playingId = id;
  audio.src = `audio/${id}.flac`;
  audio.play().catch(() => {}); // interrupted by the next playback, or reported by `error`
}

function replayItem() {
  playAudio(playlist[itemIndex]);
  restoreScaleFocus();
}

function unlockItem() {
  if (screenName !== "item" || startedIds.has(playingId)) return;
  startedIds.add(playingId);
  renderItem();
  if (!(document.activeElement instanceof HTMLInputElement)) focusUnratedScale();
}

/** @param {number} index Into `scales`; clamped. */
function focusScale(index) {
  const { inputs } = scales[Math.max(0, Math.min(index, scales.length - 1))];
  (inputs.find((input) => input.checked) ?? inputs[0]).focus();
}

function focusUnratedScale() {
  focusScale(scales.findIndex(({ row }) => !row.classList.contains("rated")));
}

/** Take the focus back from a clicked button, on which digits have no effect. */
function restoreScaleFocus() {
  if (!scalesFieldset.contains(document.activeElement)) focusUnratedScale();
}

/** @param {Partial<Answer>} changes */
function editAnswer(changes) {
  store.edit(playlist[itemIndex], changes);
  message.textContent = "";
  renderItem();
  renderProgress();
}

/** @param {string} name @param {HTMLInputElement} input */
function recordRating(name, input) {
  editAnswer({ ratings: { [name]: Number(input.value) } });
}

function saveAnswers() {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([store.serialise()], { type: "application/json" }));
  link.download = `answers-${manifest.rater}-${manifest.test_id.slice(0, 4)}.json`;
  link.click();
  store.hasUnsavedChanges = false;
  message.textContent = `Your browser downloads ${link.download}.`;
  if (screenName === "item") restoreScaleFocus();
}

async function loadAnswers() {
  const text = await fileInput.files?.[0]?.text();
  if (text === undefined) return;
  message.textContent = store.load(text)
    ? "Your answers are loaded."
    : `That file holds no answers of ${manifest.rater} to this test.`;
  fileInput.value = "";
  renderProgress();
}

/**
 * Select the button whose value was typed, and go to the next scale once the value is complete.
 * @param {number} index Into `scales`. @param {string} character
 */
function typeCharacter(index, character) {
  const { name, inputs } = scales[index];
  const isContinuation = inputs.some(({ value }) => value === typedPrefix + character);
  const text = isContinuation ? typedPrefix + character : character;
  const button = inputs.find(({ value }) => value === text);
  const isPrefix = inputs.some(({ value }) => value !== text && value.startsWith(text));
  if (button) recordRating(name, button);
  typedPrefix = isPrefix ? text : "";
  if (button && !isPrefix) focusScale(index + 1);
}

/** Handle a key on an item's scales, and return whether it had a meaning. @param {KeyboardEvent} event */
function handleScaleKey({ key, shiftKey, repeat }) {
  if (screenName !== "item" || scalesFieldset.disabled) return false;
  const index = scales.findIndex(({ row }) => row.contains(document.activeElement));
  if (key === "ArrowUp" || key === "ArrowDown") {
    focusScale(index + (key === "ArrowUp" ? -1 : 1));
    return true;
  }
  if (index < 0) return false;
  const { name, inputs } = scales[index];
  if (SCROLL_KEYS.includes(key)) return true;
  if (inputs[0].type === "radio") {
    if (!/^[-\d]$/.test(key)) return false;
    if (!repeat) typeCharacter(index, key); // a held digit would rate the following scales too
    return true;
  }
  if (!["ArrowLeft", "ArrowRight"].includes(key)) return false;
  inputs[0].stepUp((key === "ArrowLeft" ? -1 : 1) * (shiftKey ? SHIFT_STEP_COUNT : 1));
  recordRating(name, inputs[0]);
  return true;
}

/** Return the action of a shortcut on the current screen. @param {KeyboardEvent} event */
function findShortcut({ key, target }) {
  const isActivation = key === "Enter" || key === " ";
  if (isActivation && target instanceof HTMLButtonElement) return undefined;
  if (key === " " && target === unratableInput) return undefined;
  if (key === "Enter") {
    return { introduction: startTest, item: showNextItem, end: saveAnswers }[screenName];
  }
  if (target === commentInput) return key === "Escape" ? focusUnratedScale : undefined;
  /** @type {Record<string, () => void>} */
  const shortcuts = { s: saveAnswers, b: showPreviousItem };
  if (screenName === "item") {
    shortcuts[" "] = replayItem;
    shortcuts.u = () => unratableInput.click();
    shortcuts.c = () => commentInput.focus();
  }
  return shortcuts[key.toLowerCase()];
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const action = findShortcut(event);
  if (action || (event.target !== commentInput && handleScaleKey(event))) event.preventDefault();
  if (!event.repeat) action?.();
});

for (const { name, inputs } of scales) {
  for (const input of inputs) {
    // A click on the position that an unrated line already has fires no `input`.
    for (const type of ["input", "click"]) {
      input.addEventListener(type, () => recordRating(name, input));
    }
  }
}
scalesFieldset.addEventListener("focusout", () => {
  typedPrefix = "";
});
unratableInput.addEventListener("change", () => {
  editAnswer({ is_unratable: unratableInput.checked });
  if (unratableInput.checked) commentInput.focus();
  else focusUnratedScale();
});
commentInput.addEventListener("input", () => editAnswer({ comment: commentInput.value }));
fileInput.addEventListener("change", loadAnswers);
for (const button of anchorButtons) {
  button.addEventListener("click", () => playAudio(button.dataset.anchor ?? ""));
}
for (const [id, action] of Object.entries({
  help: () => showScreen("introduction"),
  save: saveAnswers,
  finish: saveAnswers,
  load: () => fileInput.click(),
  start: startTest,
  play: replayItem,
  back: showPreviousItem,
  review: showPreviousItem,
  next: showNextItem,
})) {
  getElement(id, HTMLButtonElement).addEventListener("click", action);
}

audio.addEventListener("playing", unlockItem);
audio.addEventListener("timeupdate", () => {
  getElement("playback", HTMLProgressElement).value = audio.currentTime / audio.duration || 0;
});
audio.addEventListener("ended", () => {
  const anchorButton = anchorButtons.find((button) => button.dataset.anchor === playingId);
  if (anchorButton) {
    anchorButton.classList.add("played");
    (findUnplayedAnchor() ?? getElement("start", HTMLElement)).focus();
  } else store.markPlayed(playingId);
  message.textContent = "";
  renderProgress();
});
audio.addEventListener("error", () => {
  unlockItem();
  message.textContent =
    "This recording can't be played. Keep this page beside its audio folder; " +
    "if they came in a zip file, extract all of it.";
});
window.addEventListener("storage", () => {
  renderItem();
  renderProgress();
});
window.addEventListener("beforeunload", (event) => {
  if (!store.isPersistent && store.hasUnsavedChanges) event.preventDefault();
});

showScreen("introduction");
