// What is left of a card once its pause has closed.

import { session } from "../data/session.js";
import { Typed } from "../edit/typed.js";
import { html, useLayoutEffect, useRef } from "../ui/preact.js";
import { Status } from "../ui/status.js";
import { Result, hasResult } from "../values/result.js";
import { LongText } from "../values/value.js";
import { visible } from "../values/visible.js";
import { useDraft } from "./draft.js";
import { Part } from "./question.js";
import { isMe } from "./standing.js";
import { Votes, ending } from "./votes.js";

/** All that was typed into a draft, as text to copy from. */
function typedText({ args, message, result, note }) {
  const readable = function (key, value) {
    return this[key] instanceof Typed ? (this[key].problem ? this[key].text : this[key].value) : value;
  };
  return [args && JSON.stringify(args, readable, 2), message, result, note].filter(Boolean).join("\n\n");
}

/** Tells someone who was deciding this pause that it closed without them, and keeps what they had typed. */
export function Overtaken({ pause }) {
  const [draft] = useDraft(pause.id);
  const { me } = session.get();
  const mine = draft.sent && pause.decisions.some((vote) => isMe(me, vote.by) && vote.type === draft.sent);
  const overtaken = Boolean(!mine && (draft.panel || draft.sent));
  const notice = useRef();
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
  const { call } = pause;
  // An answer or a rejection is in its vote already.
  const ran = pause.status === "decided" && !["answered", "rejected"].includes(call.status);
  return html`
    <div class="receipt">
      <${Overtaken} pause=${pause} />
      <div role="status"><${Votes} pause=${pause} /></div>
      ${
        ran &&
        html`
          <${Part} label="Outcome">
            <div class="outcome-line">
              <${Status} status=${call.status} />
              <div><${Outcome} call=${call} /></div>
            </div>
          <//>
        `
      }
    </div>
  `;
}
