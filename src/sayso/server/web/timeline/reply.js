// What an agent wrote, drawn as Markdown or, on request, exactly as it came.

import { useAction } from "../data/loading.js";
import { IconButton } from "../ui/icon.js";
import { html, useState } from "../ui/preact.js";
import { Problem } from "../ui/states.js";
import { Markdown } from "../values/markdown.js";
import { LongText, Value } from "../values/value.js";

function Copy({ text }) {
  const [copied, setCopied] = useState(false);
  const copying = useAction(async () => {
    if (!navigator.clipboard)
      throw new Error("Browsers let only HTTPS pages copy. Select the raw text instead.");
    await navigator.clipboard.writeText(text);
    setCopied(true);
  });
  return html`
    <${IconButton}
      icon=${copied ? "check" : "copy"}
      label=${copied ? "Copied" : "Copy"}
      onClick=${copying.run}
      onBlur=${() => setCopied(false)}
    />
    <${Problem} error=${copying.error} />
  `;
}

/** `content` is text, or any JSON value that a graph gave as its output. */
export function Reply({ content, writing, isAnswer, cutOff }) {
  const [raw, setRaw] = useState(false);
  const isText = typeof content === "string";
  const tools = html`
    <div class="reply-tools">
      ${isText && html`<${IconButton} icon="code" label="Raw text" aria-pressed=${raw} onClick=${() => setRaw(!raw)} />`}
      <${Copy} text=${isText ? content : JSON.stringify(content, null, 2)} />
    </div>
  `;
  return html`
    <div class="reply ${writing ? "writing" : isAnswer ? "answer" : ""}">
      ${isText ? html`<${raw ? LongText : Markdown} text=${content} />` : html`<${Value} value=${content} />`}
      ${cutOff && html`<span class="badge wait">Cut off: this reply is not complete</span>`}
      ${!writing && tools}
    </div>
  `;
}
