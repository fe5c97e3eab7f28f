/** The types of the API's responses, as built in web/models.py, serialisers.py and routes/. */

/** @typedef {[task: string, start: number, end: number]} Segment times in seconds */
/** @typedef {[reason: string, start: number, end: number]} ExcludedSegment */
/** @typedef {{reading: string, rate_blind: boolean}} Preferences */
/** @typedef {{id: string, name: string, sex: string}} Patient */
/** @typedef {Patient & {visit_count: number, last_visit_date: string}} PatientSummary */
/** @typedef {{id: string, name: string, task: string, segments: Segment[] | null}} Recording */

/**
 * @typedef {object} Clinic
 * @property {string} directory
 * @property {Preferences} preferences
 * @property {string} notice the model's loading status; empty once it is loaded
 * @property {boolean} has_load_error
 * @property {boolean} has_praat
 * @property {{scale: string, title: string, maximum: number}[]} examiner_scales
 * @property {string[]} tasks
 * @property {number} max_upload_bytes
 */

/**
 * @typedef {object} Visit
 * @property {string} id
 * @property {string} patient
 * @property {number} revision
 * @property {string} name
 * @property {string} date
 * @property {string} examiner
 * @property {string} notes
 * @property {Recording[]} recordings
 * @property {Record<string, number>} own_ratings the examiner's, by scale
 */

/**
 * @typedef {object} Segmentation of one recording
 * @property {string} [error] if present, the other properties are absent
 * @property {number} duration_seconds
 * @property {Segment[]} segments
 * @property {ExcludedSegment[]} excluded_segments
 * @property {string[]} warnings
 */

/**
 * @typedef {object} RatingRow
 * @property {string} title
 * @property {string} value
 * @property {string} interval
 * @property {[value: number, low: number, high: number]} percents of the scale's range
 * @property {[low: number, high: number] | null} reference_range in percent, likewise
 */

/**
 * @typedef {object} Rating
 * @property {string} [rejection_reason] if present, only `revision` is too
 * @property {number} revision of the visit that was rated
 * @property {string} summary the GRBAS string, or the predicted class
 * @property {Record<string, RatingRow>} rows by scale
 * @property {string} rated_audio a description of the rated tasks
 * @property {string} conditions the estimated reverberation and bandwidth, or ""
 * @property {string[]} notes
 * @property {string | null} reference_group whose ratings define the reference ranges
 * @property {string} model
 * @property {boolean} is_other_model whether `model` differs from the loaded one
 */

/** @typedef {{has_voice: boolean, warnings: string[]}} TakeCheck */

/**
 * @typedef {object} Problem a damaged, missing or stray file or directory
 * @property {string} id
 * @property {string} path relative to the clinic directory
 * @property {string} message
 * @property {string | null} patient
 * @property {string | null} visit
 * @property {boolean} can_delete
 */

/**
 * @typedef {object} ScreenContext the argument of each screen's factory
 * @property {Clinic} clinic
 * @property {string} id of the record in the URL fragment
 * @property {AbortSignal} signal aborted when the user navigates to another screen
 */

export {};
