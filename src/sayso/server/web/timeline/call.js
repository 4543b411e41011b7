// One call in a timeline: its card while it waits, and afterwards one line that opens out.

import { Caller } from "../card/caller.js";
import { Card } from "../card/card.js";
import { Part } from "../card/part.js";
import { Title } from "../card/question.js";
import { Reasons } from "../card/reasons.js";
import { Outcome, Overtaken } from "../card/receipt.js";
import { Votes } from "../card/votes.js";
import { asText, hasAny, spellEntries } from "../data/json.js";
import { isOpen, later, pauses, statusOf } from "../data/pauses.js";
import { Icon } from "../ui/icon.js";
import { html, useMemo, useState } from "../ui/preact.js";
import { StatusMark, statusWords } from "../ui/status.js";
import { Clock, elapsed } from "../ui/time.js";
import { hasResult, Result, resultText } from "../values/result.js";
import { Value } from "../values/value.js";
import { brief } from "../values/visible.js";

/** What a call is about, on one line. */
export function gist({ kind, args, forgotten }) {
  if (forgotten) return "(erased)";
  if (kind === "plan" || kind === "model") return "";
  const command = typeof args.command === "string" ? args.command : undefined;
  const text = { worker: args.task, question: args.question, tool: command }[kind];
  return text === undefined ? spellEntries(args) : asText(text);
}

function Details({ call, closed }) {
  const reasons = call.forgotten ? [] : closed.flatMap((pause) => pause.reasons);
  const facts = closed.at(-1)?.facts ?? {};
  const outcome = hasResult(call) ? "Result" : call.message && "Message";
  const finished = ["done", "error"].includes(call.status); // else its end is when someone decided
  const took =
    finished &&
    call.started_at &&
    call.ended_at &&
    `, and ran for ${elapsed(call.started_at, call.ended_at)}`;
  return html`
    ${reasons.length > 0 && html`<${Reasons} reasons=${reasons} />`}
    <div class="parts">
      <${Part} label="Arguments">${call.forgotten ? html`<i>erased</i>` : html`<${Value} value=${call.args} />`}<//>
      ${hasAny(facts) && html`<${Part} label="Facts"><${Value} value=${facts} /><//>`}
      ${outcome && html`<${Part} label=${outcome}><${Outcome} call=${call} /><//>`}
      ${call.late && html`<${Part} label="Reported late"><${Result} result=${call.late.result} /><//>`}
      <${Part} label="Proposed">
        <p>
          <${Clock} at=${call.created_at} />
          ${took}
        </p>
      <//>
    </div>
  `;
}

function Summary({ call, status }) {
  const usual = ["approved", "running", "done"].includes(status);
  const shown = call.kind === "tool" && hasResult(call);
  return html`
    <${StatusMark} status=${status} />
    <span class="call-name"><${Title} kind=${call.kind} name=${call.name} /></span>
    <span class="gist ${call.kind}">${brief(gist(call))}</span>
    ${shown && html`<span class="call-result">→ ${brief(resultText(call.result))}</span>`}
    ${!usual && html`<span class="call-status" aria-hidden="true">${statusWords(status)}</span>`}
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
  const plan = call.kind === "plan" && call.args.steps;
  const status = statusOf(call, closed.at(-1));
  // Each piece of streamed text draws the run again, and it may have a thousand calls.
  const summary = useMemo(() => html`<${Summary} ...${{ call, status }} />`, [call, status]);
  const receipts = closed.map(
    (pause) => html`
      <${Overtaken} pause=${pause} />
      <${Votes} pause=${pause} votes=${pause.decisions.filter((vote) => !vote.carried)} />
    `,
  );

  return html`
    ${
      (!waiting || closed.length > 0) &&
      html`
        <div class="call">
          <details onToggle=${(event) => setExpanded(event.target.open)}>
            <summary>${summary}</summary>
            ${expanded && html`<${Details} ...${{ call, closed }} />`}
          </details>
          ${plan && !expanded && html`<div class="plan wording"><${Value} value=${plan} /></div>`}
          ${closed.length > 0 && html`<div class="receipt">${receipts}${!waiting && html`<${Caller} call=${call} />`}</div>`}
        </div>
      `
    }
    ${children}
    ${waiting && html`<${Card} key=${waiting.id} pause=${waiting} inTimeline />`}
  `;
}
