// Markdown is drawn from its tokens as elements, so no text is ever parsed as HTML and no image is fetched.

import { h, html, useMemo } from "../ui/preact.js";
import { Lexer } from "../vendor/marked.js";
import { plain, prose } from "./visible.js";

const LONGEST = 100_000;
const ENTITIES = /&(?:#\d{1,7}|#x[\da-f]{1,6}|\w{2,32});/gi;

const decode = (entity) =>
  new DOMParser().parseFromString(`<pre> ${entity}`, "text/html").body.textContent.slice(1);

function link(href, children) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return children;
  return html`
    <a href=${href} title=${plain(href)} target="_blank" rel="noopener noreferrer">${children}</a>
  `;
}

function table({ header, rows }) {
  const cells = (tag, row) => row.map((cell) => h(tag, { class: cell.align }, draw(cell.tokens)));
  return html`
    <table class="table">
      <thead><tr>${cells("th", header)}</tr></thead>
      <tbody>
        ${rows.map((row) => html`<tr>${cells("td", row)}</tr>`)}
      </tbody>
    </table>
  `;
}

const wrapped = (tag) => (token) => h(tag, null, draw(token.tokens));

const ELEMENTS = {
  blockquote: wrapped("blockquote"),
  br: () => h("br"),
  checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  code: ({ text }) => html`<pre><code>${prose(text)}</code></pre>`,
  codespan: ({ text }) => html`<code>${prose(text)}</code>`,
  def: () => null,
  del: wrapped("s"),
  em: wrapped("em"),
  escape: ({ text }) => text,
  // An answer's headings are no part of the page's outline.
  heading: ({ depth, tokens }) => html`<p class="heading level-${depth}">${draw(tokens)}</p>`,
  hr: () => h("hr"),
  html: ({ block, raw }) => (block ? html`<p>${prose(raw)}</p>` : prose(raw)),
  image: ({ href, text }) => link(href, prose(`[image not loaded${text && `: ${text}`}]`)),
  link: ({ href, tokens }) => link(href, draw(tokens)),
  list: ({ ordered, start, items }) => h(ordered ? "ol" : "ul", ordered ? { start } : null, draw(items)),
  list_item: wrapped("li"),
  paragraph: wrapped("p"),
  space: () => null,
  strong: wrapped("strong"),
  table,
  text: ({ tokens, text }) => (tokens ? draw(tokens) : prose(text.replace(ENTITIES, decode))),
};

function draw(tokens) {
  // Agents write 2*3*4 far more often than they stress part of a word.
  const isProduct = (token, index) => token.type === "em" && /[\w)]$/.test(tokens[index - 1]?.raw ?? "");
  return tokens.map((token, index) =>
    Object.hasOwn(ELEMENTS, token.type) && !isProduct(token, index)
      ? ELEMENTS[token.type](token)
      : prose(token.raw),
  );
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
