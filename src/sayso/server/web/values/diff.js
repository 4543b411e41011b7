import { html, useMemo } from "../ui/preact.js";
import { diffArrays } from "../vendor/jsdiff/diff/array.js";
import { visible } from "./visible.js";

const MOST_EDITS = 1_000;
const MOST_ROWS = 2_000;

/** Runs of kept, removed and added items. Lists that differ too much to compare quickly are replaced whole. */
function compare(before, after) {
  const whole = [
    { removed: true, value: before },
    { added: true, value: after },
  ];
  return diffArrays(before, after, { maxEditLength: MOST_EDITS }) ?? whole;
}

const words = (line) => line.match(/[\p{L}\p{M}\p{N}_]+|./gsu) ?? [];

/** Text of a line that changed. Tabs are drawn, and so are spaces where they are all that there is to see. */
function changed(text) {
  const parts = text.split(text.trim() ? /(\t+)/ : /([\t ]+)/);
  const drawn = (blank) => blank.replaceAll(" ", "·").replaceAll("\t", "⇥\t");
  return parts.map((part, index) =>
    index % 2 ? html`<span class="blank">${drawn(part)}</span>` : visible(part),
  );
}

/** Two versions of a line with the words that differ marked, unless that is nearly all of them. */
function markWords(before, after) {
  const parts = compare(words(before), words(after)).map((part) => ({ ...part, text: part.value.join("") }));
  const kept = parts.reduce(
    (sum, part) => sum + (part.added || part.removed ? 0 : part.text.trim().length),
    0,
  );
  const shorter = Math.min(...[before, after].map((line) => line.replace(/\s/g, "").length));
  if (kept < shorter / 3) return [changed(before), changed(after)];
  const side = (own, other) =>
    parts
      .filter((part) => !part[other])
      .map((part) => (part[own] ? html`<mark>${changed(part.text)}</mark>` : visible(part.text)));
  return [side("removed", "added"), side("added", "removed")];
}

function rows(before, after) {
  const long = before.length + after.length > MOST_ROWS;
  const parts = compare(before, after).map((part) => ({
    ...part,
    lines: (long && part.value.length ? [part.value.join("\n")] : part.value).map(
      part.added || part.removed ? changed : visible,
    ),
  }));
  parts.forEach((part, index) => {
    const next = parts[index + 1];
    if (long || !part.removed || !next?.added) return;
    for (let line = 0; line < Math.min(part.value.length, next.value.length); line++) {
      [part.lines[line], next.lines[line]] = markWords(part.value[line], next.value[line]);
    }
  });
  return parts.flatMap(({ added, removed, lines }) => {
    const Line = added ? "ins" : removed ? "del" : "div";
    return lines.map((line) => html`<${Line} class="diff-line"><span>${line}</span><//>`);
  });
}

const lines = (text) => (Array.isArray(text) ? text : text === "" ? [] : text.split("\n"));

/** Two texts, or two lists of lines, as one. No line is left out. */
export function Diff({ before, after }) {
  const drawn = useMemo(() => rows(lines(before), lines(after)), [before, after]);
  return html`<div class="diff">${drawn}</div>`;
}
