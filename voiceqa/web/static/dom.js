/** Element builders. Strings become text nodes, never HTML. */

/** @typedef {Node | string | false | null | undefined} Child falsy children are skipped */

const IME_KEY_CODE = 229;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown>} [properties]
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function createElement(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  Object.assign(node, properties);
  setChildren(node, ...children);
  return node;
}

/** @param {Element} node @param {Child[]} children */
export function setChildren(node, ...children) {
  node.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/**
 * Make `nodes` the children of `parent`. Unlike `setChildren`, it preserves the keyboard focus.
 * @param {Element} parent @param {Element[]} nodes
 */
export function reconcileChildren(parent, nodes) {
  for (const child of [...parent.children]) if (!nodes.includes(child)) child.remove();
  nodes.forEach((node, index) => {
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
  });
}

/** @param {string} className @param {Child[]} children */
export function createDiv(className, ...children) {
  return createElement("div", { className }, ...children);
}

/** @param {string} className @param {Child[]} children */
export function createParagraph(className, ...children) {
  return createElement("p", { className }, ...children);
}

/** @param {string} label @param {HTMLElement} input @param {string} [className] */
export function createLabel(label, input, className = "") {
  return createElement("label", { className }, createElement("span", {}, label), input);
}

/** @param {Record<string, string>} labelsByValue */
export function createSelect(labelsByValue) {
  const options = Object.entries(labelsByValue).map(([value, label]) => new Option(label, value));
  return createElement("select", {}, ...options);
}

/** @param {string[]} titles */
export function createTableHead(titles) {
  const cells = titles.map((title) => createElement("th", { scope: "col" }, title));
  return createElement("thead", {}, createElement("tr", {}, ...cells));
}

/** @param {string[]} titles @param {Child[][]} rows */
export function createTable(titles, rows) {
  const rowNodes = rows.map((cells) =>
    createElement("tr", {}, ...cells.map((cell) => createElement("td", {}, cell))),
  );
  const body = createElement("tbody", {}, ...rowNodes);
  return createElement("table", {}, createTableHead(titles), body);
}

/**
 * Return whether `event` is an Enter that submits, and not one that confirms an IME composition.
 * @param {KeyboardEvent} event
 */
export function isSubmitKey(event) {
  // Safari ends the composition before `keydown`, which it marks only by this key code.
  return event.key === "Enter" && !event.isComposing && event.keyCode !== IME_KEY_CODE;
}

/** @param {Blob} blob @param {string} filename */
export function downloadBlob(blob, filename) {
  createElement("a", { href: URL.createObjectURL(blob), download: filename }).click();
}
