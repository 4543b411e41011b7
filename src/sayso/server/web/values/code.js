// Commands, patches and whole files. Each character of the text is drawn, in its own order.

import { html, useMemo } from "../ui/preact.js";
import { count } from "../ui/words.js";
import { LongText } from "./value.js";
import { visible } from "./visible.js";

const MOST_LINES = 2_000;
const PATCH_LOOKS = { "+": "added", "-": "removed", "@": "place", "*": "file" };

/** A line that starts at `offset` in its text, with the `marks` that fall in it. Both count code points. */
function marked(characters, offset, marks) {
  const edges = marks.flatMap(({ start, end }) => [start - offset, end - offset]);
  const inside = edges.filter((edge) => edge > 0 && edge < characters.length);
  const cuts = [...new Set([0, ...inside])].sort((one, other) => one - other);
  return cuts.map((cut, index) => {
    const text = visible(characters.slice(cut, cuts[index + 1]).join(""));
    const mark = text && marks.find(({ start, end }) => start <= offset + cut && offset + cut < end);
    return mark ? html`<mark>${text}</mark>` : text;
  });
}

function draw(text, look, marks) {
  const lines = text.split("\n");
  if (lines.length > MOST_LINES) return html`<${LongText} text=${text} />`;
  let offset = 0;
  const row = (line) => {
    const characters = [...line];
    const content = marked(characters, offset, marks);
    offset += characters.length + 1;
    const tone = { patch: PATCH_LOOKS[line[0]], file: "added" }[look] ?? "";
    return html`<div class="code-line ${tone}"><span>${content}</span></div>`;
  };
  return html`
    <div class="code-lines ${look}">${lines.map(row)}</div>
    ${look === "command" && lines.length > 1 && html`<p class="hint">${count(lines.length, "line")}</p>`}
  `;
}

/** `look` is "command", "patch" or "file". `marks` are ranges, as `{start, end}`. */
export function Code({ text, look, marks }) {
  return useMemo(() => draw(text, look, marks), [text, look]);
}
