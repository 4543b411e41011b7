// Text from users, models and tools, with every character that could hide or reorder it spelt out.

import { html } from "../ui/preact.js";

const HIDDEN = /((?:(?![ \n\t])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc]){1,100})/gu;
/** What can disguise prose. This leaves emoji, and scripts that need joiners, as they are. */
const DISGUISING = /((?:(?![\n\r\t])[\p{Cc}\p{Bidi_Control}\u{e0000}-\u{e007f}]){1,100})/gu;
const MOST_MARKS = 2_000;

const hex = (code) => code.toString(16).padStart(4, "0");

function spelt(characters) {
  const name = (each) => (each === "\r" ? "CR" : `U+${hex(each.codePointAt(0)).toUpperCase()}`);
  return [...characters].map((each) => `‹${name(each)}›`).join("");
}

function marked(text, pattern) {
  const parts = text.split(pattern);
  if (parts.length === 1 || parts.length > 2 * MOST_MARKS) return text.replace(pattern, spelt);
  return parts.map((part, index) =>
    index % 2 ? html`<span class="hidden-character">${spelt(part)}</span>` : part,
  );
}

/** For anything that is decided on. */
export const visible = (text) => marked(text, HIDDEN);

/** For answers and requests. */
export const prose = (text) => marked(text, DISGUISING);

/** For places that take no markup, such as an option or a label. */
export const plain = (text) => text.replace(HIDDEN, spelt);

export const hasHidden = (text) => text.search(HIDDEN) >= 0;

/** The start of a text, for a line that stands for it. */
export const brief = (text, length = 200) =>
  visible(text.length > length ? `${text.slice(0, length)}…` : text);

/** Indented JSON, with hidden characters as escapes that parse back to themselves. */
export function visibleJson(value) {
  const escaped = (characters) => characters.replace(/./gs, (unit) => `\\u${hex(unit.charCodeAt(0))}`);
  return JSON.stringify(value, null, 2).replace(HIDDEN, escaped);
}
