// The controls for one value. Each gets `value` and `onChange`, and passes the rest on to its element.

import { asText, same, spell, typeOf } from "../data/json.js";
import { html } from "../ui/preact.js";
import { hasHidden, plain, visible, visibleJson } from "../values/visible.js";
import { Typed } from "./typed.js";

/** A text field that grows with its text. Never an `<input>`, which would drop line breaks. */
export function TextArea({ value, onChange, rows = 1, ...rest }) {
  rows = Math.min(20, Math.max(rows, value.split("\n").length));
  return html`
    <textarea rows=${rows} value=${value} onInput=${(event) => onChange(event.target.value)} ...${rest} />
  `;
}

function Text({ value, onChange, schema: _, ...rest }) {
  // A browser turns each CRLF in a field into LF, which would rewrite every line of a Windows file.
  const crlf = value.includes("\r\n") && !/(?<!\r)\n/.test(value);
  const shown = crlf ? value.replaceAll("\r\n", "\n") : value;
  const change = (text) => onChange(crlf ? text.replaceAll("\n", "\r\n") : text);
  return html`
    <${TextArea}
      class="code"
      spellcheck=${false}
      data-one-line=${!shown.includes("\n")}
      value=${shown}
      onChange=${change}
      ...${rest}
    />
    ${hasHidden(shown) && html`<p class="hint spelt">With its hidden characters: ${visible(shown)}</p>`}
  `;
}

function Numeral({ value, onChange, schema, ...rest }) {
  const typed = value instanceof Typed;
  const isNumeral = typeof value === "string" && schema.type === "number";
  const kind = typed ? value.kind : isNumeral ? "numeral" : schema.type;
  const input = (event) => onChange(new Typed(kind, event.target.value));
  const text = typed ? value.text : asText(value);
  return html`<input class="code" autocomplete="off" value=${text} onInput=${input} ...${rest} />`;
}

function Flag({ value, onChange, schema: _, ...rest }) {
  return html`
    <span class="flag">
      <input type="checkbox" role="switch" checked=${value} onChange=${() => onChange(!value)} ...${rest} />
      <span class="scalar boolean" aria-hidden="true">${spell(value)}</span>
    </span>
  `;
}

function Choice({ value, onChange, schema, ...rest }) {
  const options = schema.enum.some((each) => same(each, value)) ? schema.enum : [...schema.enum, value];
  const label = options.every((each) => typeOf(each) === "string" && each) ? asText : spell;
  const chosen = options.findIndex((each) => same(each, value));
  return html`
    <select value=${chosen} onChange=${(event) => onChange(options[event.target.value])} ...${rest}>
      ${options.map((each, index) => html`<option value=${index}>${plain(label(each))}</option>`)}
    </select>
  `;
}

export function Json({ value, onChange, schema: _, ...rest }) {
  const text = value instanceof Typed ? value.text : visibleJson(value);
  const change = (text) => onChange(new Typed("json", text));
  return html`<${TextArea} class="code" spellcheck=${false} value=${text} onChange=${change} ...${rest} />`;
}

export const INPUTS = { string: Text, number: Numeral, boolean: Flag, choice: Choice, json: Json };
