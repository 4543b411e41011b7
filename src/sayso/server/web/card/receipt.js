// What is left of a card once its pause has closed.

import { statusOf } from "../data/pauses.js";
import { session } from "../data/session.js";
import { html, useLayoutEffect, useRef } from "../ui/preact.js";
import { Status } from "../ui/status.js";
import { hasResult, Result } from "../values/result.js";
import { LongText } from "../values/value.js";
import { visible } from "../values/visible.js";
import { Caller } from "./caller.js";
import { typedText, useDraft } from "./draft.js";
import { Part } from "./part.js";
import { useShowsAttempt } from "./sending.js";
import { hasVoted } from "./standing.js";
import { ending, useDecisionsSoFar, Votes } from "./votes.js";

/** Tells someone who was deciding this pause that it closed without them, and keeps what they had typed. */
export function Overtaken({ pause }) {
  const draft = useDraft(pause.id);
  useShowsAttempt(pause.id);
  const overtaken = Boolean(draft.panel || draft.sent) && !hasVoted(session.get().me, pause, draft.sent);
  const notice = useRef(null);
  useLayoutEffect(() => void notice.current?.scrollIntoView({ block: "nearest" }), [overtaken]);
  if (!overtaken) return null;
  const typed = typedText(draft);
  return html`
    <div class="overtaken" ref=${notice} role="alert">
      <p>
        <b>${visible(ending(pause))} before you decided.</b> Your decision was not recorded.
      </p>
      ${
        typed &&
        html`
          <details>
            <summary>What you had typed</summary>
            <${LongText} text=${typed} />
          </details>
        `
      }
    </div>
  `;
}

export function Outcome({ call }) {
  if (hasResult(call)) return html`<${Result} result=${call.result} />`;
  return call.message && html`<p class="text">${visible(call.message)}</p>`;
}

export function Receipt({ pause }) {
  const votes = useDecisionsSoFar(pause);
  const { call } = pause;
  const status = statusOf(call, pause);
  // An answer or a rejection is in its vote already.
  const ran = pause.status === "decided" && !["answered", "rejected"].includes(status);
  return html`
    <div class="receipt">
      <${Overtaken} pause=${pause} />
      <div role="status"><${Votes} ...${{ pause, votes }} /></div>
      ${
        ran &&
        html`
          <${Part} label="Outcome">
            <div class="outcome-line">
              <${Status} status=${status} />
              ${status !== "confirmed" && html`<div><${Outcome} call=${call} /></div>`}
            </div>
          <//>
          <${Caller} call=${call} />
        `
      }
    </div>
  `;
}
