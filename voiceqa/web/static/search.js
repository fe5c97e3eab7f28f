/** Match names regardless of case, accents and apostrophes. */

const APOSTROPHE_PATTERN = /['`´‘’‛ʹʻʼʾʿ′＇]/g;
/** @type {Record<string, string>} letters that Unicode doesn't decompose */
const BASE_LETTERS = {
  æ: "ae",
  đ: "d",
  ð: "d",
  ħ: "h",
  ı: "i",
  ł: "l",
  ø: "o",
  œ: "oe",
  ß: "ss",
  ς: "σ",
};

/** @param {string} text */
export function normaliseForSearch(text) {
  return text
    .replace(APOSTROPHE_PATTERN, "")
    .normalize("NFKD")
    .toLowerCase()
    .replace(/\p{M}/gu, "")
    .replace(/\p{L}/gu, (letter) => BASE_LETTERS[letter] ?? letter);
}
