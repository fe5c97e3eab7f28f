/** Pure functions that edit segments, keeping them sorted and disjoint. Times are in seconds. */

/** @import {Segment} from "./types.js" */
/** @typedef {{segments: Segment[], index: number}} Insertion the result, and the new segment's index */

const MIN_SEGMENT_SECONDS = 0.2;
const NEW_SEGMENT_SECONDS = 2;
const ROUNDING_SECONDS = 0.0051; // times are displayed with two decimals

/** @param {string} task */
export function formatTask(task) {
  return { speech: "speech", vowel: "another vowel" }[task] ?? `/${task}/`;
}

/** @param {Segment} segment */
export function describeSegment([task, start, end]) {
  return `${formatTask(task)}, ${start.toFixed(2)} to ${end.toFixed(2)} s`;
}

/** Round `time` to 10 ms, and clamp it. @param {number} time @param {number} minimum @param {number} maximum */
function clampTime(time, minimum, maximum) {
  return Math.min(maximum, Math.max(minimum, Math.round(time * 100) / 100));
}

/**
 * Return the gap before `segments[index]`; for `segments.length`, the gap after the last segment.
 * @param {Segment[]} segments @param {number} index @param {number} duration of the recording
 */
function getGap(segments, index, duration) {
  const [, , start = 0] = segments[index - 1] ?? [];
  const [, end = duration] = segments[index] ?? [];
  return { start, end };
}

/**
 * Return a copy of `segments` with one segment shifted or resized, as far as its neighbours allow.
 * @param {Segment[]} segments
 * @param {number} index
 * @param {string} handle "start" or "end" moves that boundary; any other value moves both
 * @param {number} offset
 * @param {number} duration of the recording
 * @returns {Segment[]}
 */
export function moveSegment(segments, index, handle, offset, duration) {
  let [task, start, end] = segments[index];
  const minStart = getGap(segments, index, duration).start;
  const maxEnd = getGap(segments, index + 1, duration).end;
  if (handle === "start") {
    start = clampTime(start + offset, minStart, Math.max(minStart, end - MIN_SEGMENT_SECONDS));
  } else if (handle === "end") {
    end = clampTime(end + offset, start + MIN_SEGMENT_SECONDS, maxEnd);
  } else {
    const length = end - start;
    start = clampTime(start + offset, minStart, maxEnd - length);
    end = clampTime(start + length, start, maxEnd);
  }
  return [...segments.slice(0, index), [task, start, end], ...segments.slice(index + 1)];
}

/**
 * Give one segment exactly the range from `start` to `end`, or throw an error that says why not.
 * @param {Segment[]} segments @param {number} index @param {number} start @param {number} end
 * @param {number} duration of the recording
 * @returns {Insertion}
 */
export function setSegmentRange(segments, index, start, end, duration) {
  if (!(start >= 0 && end <= duration + ROUNDING_SECONDS)) {
    throw new Error(`From and To must be numbers from 0 to ${duration.toFixed(2)}.`);
  }
  if (end - start < MIN_SEGMENT_SECONDS - ROUNDING_SECONDS) {
    throw new Error(`To must be at least ${MIN_SEGMENT_SECONDS} s after From.`);
  }
  const others = segments.filter((_, otherIndex) => otherIndex !== index);
  const overlapping = others.find(
    ([, otherStart, otherEnd]) =>
      otherStart < end - ROUNDING_SECONDS && otherEnd > start + ROUNDING_SECONDS,
  );
  if (overlapping) {
    throw new Error(
      `It would overlap another segment (${describeSegment(overlapping)}). Shorten that one first.`,
    );
  }
  const newIndex = others.filter(([, otherStart]) => otherStart < start).length;
  const gap = getGap(others, newIndex, duration);
  const [task] = segments[index];
  others.splice(newIndex, 0, [task, Math.max(start, gap.start), Math.min(end, gap.end)]);
  return { segments: others, index: newIndex };
}

/**
 * Insert a speech segment between two times, clipped to the gap that contains `anchorTime`.
 * @param {Segment[]} segments
 * @param {number} anchorTime
 * @param {number} otherTime before or after `anchorTime`
 * @param {number} duration of the recording
 * @returns {Insertion | null} null if the segment would be shorter than MIN_SEGMENT_SECONDS
 */
export function insertSegment(segments, anchorTime, otherTime, duration) {
  const index = segments.filter(([, start]) => start <= anchorTime).length;
  const gap = getGap(segments, index, duration);
  const start = clampTime(Math.min(anchorTime, otherTime), gap.start, gap.end);
  const end = clampTime(Math.max(anchorTime, otherTime), gap.start, gap.end);
  if (end - start < MIN_SEGMENT_SECONDS) return null;
  return {
    segments: [...segments.slice(0, index), ["speech", start, end], ...segments.slice(index)],
    index,
  };
}

/**
 * Insert a speech segment in the centre of the widest gap.
 * @param {Segment[]} segments @param {number} duration of the recording
 */
export function insertSegmentInWidestGap(segments, duration) {
  const gaps = Array.from({ length: segments.length + 1 }, (_, index) =>
    getGap(segments, index, duration),
  );
  const widestGap = gaps.reduce((widest, gap) =>
    gap.end - gap.start > widest.end - widest.start ? gap : widest,
  );
  const start = Math.max(
    widestGap.start,
    (widestGap.start + widestGap.end - NEW_SEGMENT_SECONDS) / 2,
  );
  return insertSegment(segments, start, start + NEW_SEGMENT_SECONDS, duration);
}
