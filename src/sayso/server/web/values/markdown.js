// Markdown is drawn from its tokens as elements, so no text is ever parsed as HTML and no image is fetched.

import { h, html, useMemo } from "../ui/preact.js";
import { Lexer } from "../vendor/marked.js";
import { plain, prose } from "./visible.js";

const LONGEST = 100_000;
const ENTITIES = /&(?:#\d{1,7}|#x[\da-f]{1,6}|\w{2,32});/gi;

const decode = (entity) =>
  new DOMParser().parseFromString(`<pre> ${entity}`, "text/html").body.textContent.slice(1);

const canFollow = (href) => /^(https?:\/\/|mailto:)/i.test(href);

function link(href, children) {
  return html`
    <a href=${href} title=${plain(href)} target="_blank" rel="noopener noreferrer">${children}</a>
  `;
}

function table({ header, rows }) {
  const cells = (tag, row) => row.map((cell) => h(tag, { class: cell.align }, draw(cell.tokens)));
  return html`
    <div class="table-frame" tabindex="0">
      <table class="table">
        <thead><tr>${cells("th", header)}</tr></thead>
        <tbody>${rows.map((row) => html`<tr>${cells("td", row)}</tr>`)}</tbody>
      </table>
    </div>
  `;
}

const wrapped = (tag) => (token) => h(tag, null, draw(token.tokens));

const ELEMENTS = {
  blockquote: wrapped("blockquote"),
  br: () => h("br", null),
  checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  code: ({ text }) => html`<pre><code>${prose(text)}</code></pre>`,
  codespan: ({ text }) => html`<code>${prose(text)}</code>`,
  def: () => null,
  del: wrapped("s"),
  em: wrapped("em"),
  escape: ({ text }) => text,
  // An answer's headings are no part of the page's outline.
  heading: ({ depth, tokens }) => html`<p class="heading level-${depth}">${draw(tokens)}</p>`,
  hr: () => h("hr", null),
  html: ({ block, raw }) => (block ? html`<p>${prose(raw)}</p>` : prose(raw)),
  image: ({ href, text }) => link(href, prose(`[image not loaded${text && `: ${text}`}]`)),
  link: ({ href, tokens }) => link(href, draw(tokens)),
  list: ({ ordered, items }) => h(ordered ? "ol" : "ul", null, draw(items)),
  list_item: ({ raw, tokens }) => h("li", { value: raw.match(/^\s*(\d+)/)?.[1] }, draw(tokens)),
  paragraph: wrapped("p"),
  space: () => null,
  strong: wrapped("strong"),
  table,
  text: ({ tokens, text }) => (tokens ? draw(tokens) : prose(text.replace(ENTITIES, decode))),
};

/** Whether a pair of marks stands around words, and is no part of a sum, a range, a name or a path. */
function isEmphasis({ type, raw, text }, before, after) {
  if (/[\w/\\.)*~-]$/.test(before) || /^([\w/\\(*~]|\.\w)/.test(after) || /^[./\\]|[/\\]$/.test(text))
    return false;
  if (type === "del") return raw.startsWith("~~");
  return raw.startsWith("*") || text.includes(" ");
}

const cellsIn = (line) => line.replace(/^\s*\||\|\s*$/g, "").split(/(?<!\\)\|/).length;

/** For the tokens that can swallow part of a number or a path: whether this one is Markdown, given its neighbours. */
const IS_MARKDOWN = {
  br: ({ raw }) => !raw.includes("\\"),
  def: ({ href }) => canFollow(href),
  del: isEmphasis,
  em: isEmphasis,
  escape: ({ text }, before) => !/\S$/.test(before) && !"\\._".includes(text),
  image: ({ href }) => canFollow(href),
  link: ({ href }) => canFollow(href),
  list: ({ items }) => !items.some(({ raw }) => /^\s*0\d/.test(raw)),
  strong: isEmphasis,
  table: ({ raw, header }) => raw.split("\n").every((line) => cellsIn(line) <= header.length),
};

function draw(tokens) {
  return tokens.map((token, index) => {
    const [before, after] = [index - 1, index + 1].map((each) => tokens[each]?.raw ?? "");
    const isMarkdown = IS_MARKDOWN[token.type]?.(token, before.slice(-1), after) ?? token.type in ELEMENTS;
    return isMarkdown ? ELEMENTS[token.type](token) : html`<span class="text">${prose(token.raw)}</span>`;
  });
}

function drawText(text) {
  try {
    if (text.length <= LONGEST) return draw(Lexer.lex(text, { gfm: true, breaks: true }));
  } catch {
    // Nested past what the stack holds.
  }
  return html`<pre>${prose(text)}</pre>`;
}

export function Markdown({ text }) {
  return html`<div class="markdown">${useMemo(() => drawText(text), [text])}</div>`;
}
