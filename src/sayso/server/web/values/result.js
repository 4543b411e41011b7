// What came of a call.

import { asText, typeOf } from "../data/json.js";
import { html } from "../ui/preact.js";
import { Value } from "./value.js";

const IMAGES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export const hasResult = (call) =>
  !call.forgotten && (["done", "answered"].includes(call.status) || call.result !== null);

/** The content blocks of an MCP tool's result, or null for any other result. */
function blocksOf(result) {
  const isMcp =
    typeOf(result) === "object" &&
    Object.keys(result).every((key) => ["content", "structuredContent"].includes(key)) &&
    Array.isArray(result.content) &&
    result.content.every((block) => typeof block?.type === "string");
  return isMcp ? result.content : null;
}

export function resultText(result) {
  const blocks = blocksOf(result);
  return blocks?.length ? blocks.map((block) => block.text ?? `[${block.type}]`).join(" ") : asText(result);
}

function Block({ block }) {
  if (block.type === "image" && IMAGES.includes(block.mimeType)) {
    return html`
      <img alt="An image that the tool returned" src="data:${block.mimeType};base64,${block.data}" />
    `;
  }
  return html`<${Value} value=${block.text ?? block} />`;
}

export function Result({ result }) {
  const blocks = blocksOf(result);
  if (!blocks) return html`<${Value} value=${result} />`;
  return html`
    <div class="blocks">
      ${blocks.map((block) => html`<div><${Block} block=${block} /></div>`)}
      ${result.structuredContent && html`<${Value} value=${result.structuredContent} />`}
    </div>
  `;
}
