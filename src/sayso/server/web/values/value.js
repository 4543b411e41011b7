// Any JSON value, laid out for reading. Nothing is shortened or left out.

import { hasAny, isCompound, own, spell, typeOf } from "../data/json.js";
import { html, useMemo } from "../ui/preact.js";
import { count } from "../ui/words.js";
import { Diff } from "./diff.js";
import { plain, visible, visibleJson } from "./visible.js";

const DEEPEST = 5;
const MOST_ITEMS = 200;
const TALL_LINES = 24;
/** A number, a date or the like stays on one line up to this length, which still fits the narrowest screen. */
const LONGEST_UNBROKEN = 24;

export const isLongText = (value) => typeof value === "string" && (value.length > 90 || value.includes("\n"));

/** Whether a string would pass for another type, or hide its ends, without quotes. */
const needsQuotes = (text) => /^$|^[\s"[{]|\s$|^(true|false|null|-?[\d.]+(e[+-]?\d+)?)$/i.test(text);

export function Scalar({ value }) {
  const type = typeOf(value);
  const text = type !== "string" ? spell(value) : needsQuotes(value) ? `"${value}"` : value;
  const unbroken = text.length <= LONGEST_UNBROKEN && (type !== "string" || !/\p{L}/u.test(text));
  return html`<bdi class="scalar ${type} ${unbroken ? "unbroken" : ""}" dir="ltr">${visible(text)}</bdi>`;
}

/** A block of text. A tall one scrolls, and says how much there is. */
export function LongText({ text }) {
  const lines = text.split("\n").length;
  const tall = lines > TALL_LINES || text.length > 80 * TALL_LINES;
  return html`
    <div class="long-text ${tall ? "tall" : ""}" tabindex=${tall ? 0 : undefined}>${visible(text)}</div>
    ${
      tall &&
      html`
        <p class="hint">
          ${count(lines, "line")}, ${count(text.length, "character")}. Scroll to read it all.
        </p>
      `
    }
  `;
}

/** The key that holds the new text for an old one, as `newText` does for `oldText`, if there is one. */
function newKeyFor(key, object) {
  const swapped = key.replace(
    /^old|(?<=[_-])old$|Old$|^Old|^OLD/,
    (old) => ({ old: "new", Old: "New", OLD: "NEW" })[old],
  );
  const paired =
    swapped !== key && typeof object[key] === "string" && typeof own(object, swapped) === "string";
  return paired ? swapped : null;
}

function Entries({ object, schema, depth }) {
  const newKeys = new Map(Object.keys(object).map((key) => [key, newKeyFor(key, object)]));
  const paired = new Set(newKeys.values());
  const entry = ([key, value]) => {
    const newKey = newKeys.get(key);
    if (newKey) {
      return html`
        <div class="entry wide">
          <dt>${visible(key)} → ${visible(newKey)}</dt>
          <dd><${Diff} before=${value} after=${object[newKey]} /></dd>
        </div>
      `;
    }
    const wide = isLongText(value) || hasAny(value);
    const meaning = schema?.properties?.[key]?.description;
    return html`
      <div class="entry ${wide ? "wide" : ""}">
        <dt title=${meaning && plain(meaning)}>${visible(key)}</dt>
        <dd><${Value} value=${value} depth=${depth + 1} /></dd>
      </div>
    `;
  };
  return html`
    <dl class="entries">
      ${Object.entries(object)
        .filter(([key]) => !paired.has(key))
        .map(entry)}
    </dl>
  `;
}

/** The keys that a list of small flat objects has in common, so that it can be read as a table. */
function columnsOf(items) {
  if (!items.every((item) => typeOf(item) === "object")) return null;
  const keys = Object.keys(items[0]);
  const small = (value) =>
    value !== undefined && !isCompound(value) && !isLongText(value) && spell(value).length < 40;
  const fits = (item) =>
    Object.keys(item).length === keys.length &&
    keys.every((key) => small(own(item, key)) && !newKeyFor(key, item));
  return keys.length > 0 && keys.length <= 5 && items.every(fits) ? keys : null;
}

function Items({ items, depth }) {
  const columns = columnsOf(items);
  if (!columns) {
    const item = (each) => html`
      <li>
        <div><${Value} value=${each} depth=${depth + 1} /></div>
      </li>
    `;
    return html`
      <ol class="items">
        ${items.map(item)}
      </ol>
    `;
  }
  const row = (item) => html`
    <tr>
      ${columns.map((key) => html`<td data-name=${plain(key)}><${Scalar} value=${item[key]} /></td>`)}
    </tr>
  `;
  return html`
    <table class="table of-values">
      <thead>
        <tr>
          ${columns.map((key) => html`<th scope="col">${key ? visible(key) : '""'}</th>`)}
        </tr>
      </thead>
      <tbody>${items.map(row)}</tbody>
    </table>
  `;
}

export function Value({ value, schema, depth = 0 }) {
  return useMemo(() => draw(value, schema, depth), [value]);
}

function draw(value, schema, depth) {
  if (isLongText(value)) return html`<${LongText} text=${value} />`;
  if (!hasAny(value)) return html`<${Scalar} value=${value} />`;
  if (Object.keys(value).length > MOST_ITEMS || depth > DEEPEST)
    return html`<${LongText} text=${visibleJson(value)} />`;
  if (Array.isArray(value)) return html`<${Items} items=${value} depth=${depth} />`;
  return html`<${Entries} object=${value} schema=${schema} depth=${depth} />`;
}
