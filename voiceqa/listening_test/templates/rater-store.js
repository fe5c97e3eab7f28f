/**
 * @typedef {object} Manifest
 * @property {number} format_version
 * @property {string} test_id
 * @property {string} rater
 * @property {string[]} playlist The id of each item, which is also its audio file's stem.
 *
 * @typedef {object} Answer
 * @property {Record<string, number>} ratings By scale name.
 * @property {boolean} is_played To its end.
 * @property {boolean} is_unratable
 * @property {string} comment
 * @property {number} updated_ms Unix time of the last edit; 0 if the item was only played.
 */

/**
 * One rater's answers, written through to localStorage.
 *
 * All file:// pages may share that storage, so each answer has its own key, which includes the
 * test's and the item's random ids. Two tabs then don't overwrite each other's items either.
 */
// biome-ignore lint/correctness/noUnusedVariables: the page's other script uses it
class AnswerStore {
  /** @type {Map<string, Answer>} */
  #answers = new Map();
  #manifest;
  isPersistent = true;
  hasUnsavedChanges = false;

  /** @param {Manifest} manifest */
  constructor(manifest) {
    this.#manifest = manifest;
    this.#accessStorage(() => localStorage.setItem(this.#getKey("probe"), ""));
  }

  /** @param {string} id @returns {Answer} */
  get(id) {
    const stored = this.#accessStorage(() => localStorage.getItem(this.#getKey(id)));
    const answer = this.#answers.get(id) ?? {
      ratings: {},
      is_played: false,
      is_unratable: false,
      comment: "",
      updated_ms: 0,
    };
    const storedAnswer = parseJson(stored ?? "null");
    return isAnswer(storedAnswer) ? combineAnswers(answer, storedAnswer) : answer;
  }

  /** @param {string} id */
  markPlayed(id) {
    this.#set(id, { ...this.get(id), is_played: true });
  }

  /** @param {string} id @param {Partial<Answer>} changes */
  edit(id, changes) {
    const answer = this.get(id);
    // Later than the edit that it replaces, even if the clock was set back.
    const updated_ms = Math.max(Date.now(), answer.updated_ms + 1);
    this.#set(id, combineAnswers(answer, { ...answer, ...changes, updated_ms }));
    this.hasUnsavedChanges = true;
  }

  /** Return the content of the answers file. */
  serialise() {
    const { playlist, ...header } = this.#manifest;
    const answers = playlist
      .map((id) => /** @type {const} */ ([id, this.get(id)]))
      .filter(([, answer]) => answer.is_played || answer.updated_ms);
    return `${JSON.stringify({ ...header, answers: Object.fromEntries(answers) })}\n`;
  }

  /**
   * Add the answers of a saved file, and return whether it is this rater's file of this test.
   * @param {string} text
   */
  load(text) {
    const content = parseJson(text);
    const { playlist, ...header } = this.#manifest;
    if (Object.entries(header).some(([name, value]) => content?.[name] !== value)) return false;
    for (const id of playlist) {
      const answer = content.answers?.[id];
      if (isAnswer(answer)) this.#set(id, combineAnswers(this.get(id), answer));
    }
    return true;
  }

  /** @param {string} id @param {Answer} answer */
  #set(id, answer) {
    this.#answers.set(id, answer);
    this.#accessStorage(() => localStorage.setItem(this.#getKey(id), JSON.stringify(answer)));
  }

  /** @param {string} id */
  #getKey(id) {
    return `voiceqa/${this.#manifest.test_id}/${id}`;
  }

  /**
   * Run `operation`, which throws if the storage is disabled or full.
   * @template T @param {() => T} operation
   */
  #accessStorage(operation) {
    try {
      return operation();
    } catch {
      this.isPersistent = false;
      return null;
    }
  }
}

/** @param {string} text @returns {any} null if `text` is invalid. */
function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** @param {any} value @returns {value is Answer} */
function isAnswer(value) {
  return (
    Number.isInteger(value?.updated_ms) &&
    typeof value.comment === "string" &&
    value.ratings instanceof Object &&
    Object.values(value.ratings).every(Number.isFinite)
  );
}

/**
 * Take the later edit, with any rating that only the earlier one has, as `merge` does.
 * @param {Answer} first @param {Answer} second @returns {Answer}
 */
function combineAnswers(first, second) {
  const [earlier, later] = first.updated_ms > second.updated_ms ? [second, first] : [first, second];
  const ratings = { ...earlier.ratings, ...later.ratings };
  return { ...later, ratings, is_played: earlier.is_played || later.is_played };
}
