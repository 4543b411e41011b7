// One call in a timeline: its card while it waits, and afterwards one line that opens out.

import { Card } from "../card/card.js";
import { Part, Title } from "../card/question.js";
import { Reasons } from "../card/reasons.js";
import { Outcome, Overtaken } from "../card/receipt.js";
import { Votes } from "../card/votes.js";
import { asText, spellEntries } from "../data/json.js";
import { isOpen, later, pauses } from "../data/pauses.js";
import { Icon } from "../ui/icon.js";
import { html, useState } from "../ui/preact.js";
import { StatusMark } from "../ui/status.js";
import { Clock, duration } from "../ui/time.js";
import { Result, hasResult, resultText } from "../values/result.js";
import { Value } from "../values/value.js";
import { brief } from "../values/visible.js";

/** What a call is about, on one line. */
export function gist({ kind, args }) {
  if (kind === "plan" || kind === "model") return "";
  const text = { worker: args.task, question: args.question }[kind];
  return text === undefined ? spellEntries(args) : asText(text);
}

function took({ started_at, ended_at }) {
  const ms = Date.parse(ended_at) - Date.parse(started_at);
  return ms >= 0 ? `, took ${ms < 1000 ? `${ms} ms` : duration(ms / 1000)}` : "";
}

function Details({ call, closed }) {
  const reasons = closed.flatMap((pause) => pause.reasons);
  return html`
    ${reasons.length > 0 && html`<${Reasons} reasons=${reasons} />`}
    <div class="parts">
      <${Part} label="Arguments"><${Value} value=${call.args} /><//>
      ${closed.at(-1) && Object.keys(closed.at(-1).facts).length > 0 && html`<${Part} label="Facts"><${Value} value=${closed.at(-1).facts} /><//>`}
      ${(hasResult(call) || call.message) && html`<${Part} label=${hasResult(call) ? "Result" : "Message"}><${Outcome} call=${call} /><//>`}
      ${call.late && html`<${Part} label="Reported late"><${Result} result=${call.late.result} /><//>`}
      <${Part} label="Proposed"><p><${Clock} at=${call.created_at} />${took(call)}</p><//>
    </div>
  `;
}

function Summary({ call }) {
  const shown = call.kind === "tool" && hasResult(call);
  return html`
    <${StatusMark} status=${call.status} />
    <span class="call-name">${call.kind === "plan" ? "Plan" : html`<${Title} kind=${call.kind} name=${call.name} />`}</span>
    <span class="gist ${call.kind}">${brief(gist(call))}</span>
    ${shown && html`<span class="call-result">→ ${brief(resultText(call.result))}</span>`}
    ${!["done", "running", "approved"].includes(call.status) && html`<span class="call-status" aria-hidden="true">${call.status}</span>`}
    <${Icon} name="chevron" />
  `;
}

/** `children` are the steps taken under a hand-over. */
export function CallStep({ step: { call, pauses: own }, children }) {
  const [expanded, setExpanded] = useState(false);
  const { byId } = pauses.use();
  const all = [...own.values()].map((pause) => later(byId.get(pause.id), pause));
  const waiting = all.find(isOpen);
  const closed = all.filter((pause) => !isOpen(pause));
  const receipts = closed.map((pause) => html`<${Overtaken} pause=${pause} /><${Votes} pause=${pause} />`);

  return html`
    ${(!waiting || closed.length > 0) &&
    html`
      <div class="call">
        <details onToggle=${(event) => setExpanded(event.target.open)}>
          <summary><${Summary} call=${call} /></summary>
          ${expanded && html`<${Details} ...${{ call, closed }} />`}
        </details>
        ${call.kind === "plan" && !expanded && html`<div class="plan wording"><${Value} value=${call.args.steps ?? call.args} /></div>`}
        ${closed.length > 0 && html`<div class="receipt">${receipts}</div>`}
      </div>
    `}
    ${children}
    ${waiting && html`<${Card} key=${waiting.id} pause=${waiting} />`}
  `;
}
