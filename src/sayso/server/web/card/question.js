// What a pause asks: everything that a stranger needs in order to decide it.

import { hasAny, spell } from "../data/json.js";
import { isOpen } from "../data/pauses.js";
import { html } from "../ui/preact.js";
import { Ago, Deadline } from "../ui/time.js";
import { KINDS } from "../ui/words.js";
import { ActionChanges, sameAction } from "../values/changes.js";
import { Value } from "../values/value.js";
import { brief, prose, visible } from "../values/visible.js";
import { Caller } from "./caller.js";
import { CodeArguments, Folder, isCode } from "./code.js";
import { Erased } from "./erased.js";
import { Escalated, NextEscalation } from "./escalation.js";
import { Evidence, RanBefore } from "./evidence.js";
import { Part } from "./part.js";
import { Reasons } from "./reasons.js";
import { Quorum } from "./votes.js";

const SHORT = 240;
const TITLES = { plan: "Plan", model: "Next model request", question: "The agent asks" };
const CLAIMS = {
  readOnlyHint: ["makes changes", "read-only"],
  destructiveHint: ["not destructive", "destructive"],
  idempotentHint: ["not safe to repeat", "safe to repeat"],
  openWorldHint: ["stays in its own domain", "reaches the outside world"],
};

/** A call's name, or for the kinds that have none of their own, a title. */
export function Title({ kind, name }) {
  return TITLES[kind] ?? html`<bdi class="name">${visible(name)}</bdi>`;
}

export function Path({ path }) {
  return path.map(
    (name, index) => html`
      ${index > 0 && " › "}
      <bdi>${visible(name)}</bdi>
    `,
  );
}

/** Background text, which opens out if it is long. */
function Folded({ text }) {
  if (text.length <= SHORT) return html`<p class="text">${prose(text)}</p>`;
  return html`
    <details class="folded">
      <summary><span>${brief(text.replace(/\s+/g, " "), SHORT)} </span></summary>
      <p class="text">${prose(text)}</p>
    </details>
  `;
}

function Claims({ annotations }) {
  const claim = ([key, value]) =>
    Object.hasOwn(CLAIMS, key) && typeof value === "boolean"
      ? CLAIMS[key][+value]
      : `${key}: ${spell(value)}`;
  return html`
    <p>${visible(Object.entries(annotations).map(claim).join(" · "))}</p>
    <p class="hint">
      The MCP server says this of its own tool. Nothing has checked it, and it grants nothing.
    </p>
  `;
}

function Arguments({ pause }) {
  if (isCode(pause)) return html`<${CodeArguments} pause=${pause} />`;
  const { call, shown, schema } = pause;
  const only = { plan: "steps", question: "question", worker: "task" }[call.kind];
  const keys = Object.keys(shown.args);
  if (call.kind === "model" && !keys.length) return null;
  if (keys.length === 1 && keys[0] === only) {
    return html`
      <${Part} label=${only}>
        <div class="wording"><${Value} value=${shown.args[only]} /></div>
      <//>
    `;
  }
  return html`
    <${Part} label="Arguments">
      ${keys.length ? html`<${Value} value=${shown.args} schema=${schema} />` : html`<p class="hint">None</p>`}
    <//>
    <${Folder} pause=${pause} />
  `;
}

export function Heading({ pause }) {
  const { call, shown } = pause;
  return html`
    <div class="card-head">
      <p class="eyebrow">
        <span>${KINDS[call.kind]} from <${Path} path=${call.path} /></span>
        <${Ago} at=${pause.created_at} />
      </p>
      <div class="card-title">
        <h2><${Title} kind=${call.kind} name=${shown.name} /></h2>
        ${isOpen(pause) && pause.expires_at && html`<${Deadline} at=${pause.expires_at} />`}
      </div>
      ${
        !TITLES[call.kind] &&
        pause.description &&
        html`<div class="description"><${Folded} text=${pause.description} /></div>`
      }
    </div>
  `;
}

/** `editing` leaves out the arguments, since the form below has them. */
export function Question({ pause, background, editing, inTimeline }) {
  const { call, shown } = pause;
  if (call.forgotten) return html`<div class="parts"><${Erased} thread=${pause.thread} /></div>`;
  const changed = !sameAction(call.proposed, shown) && !pause.decisions.some((vote) => vote.type === "edit");
  const request =
    pause.request &&
    html`
      <${Part} label="Request">
        <div class="request">
          <${Folded} text=${pause.request} />
          ${pause.started_by && html`<p class="hint">from ${visible(pause.started_by)}</p>`}
        </div>
      <//>
    `;
  return html`
    ${isOpen(pause) && html`<${RanBefore} background=${background} /><${Escalated} pause=${pause} />`}
    <${Reasons} reasons=${pause.reasons} />
    <div class="parts">
      ${isCode(pause) && request}
      ${hasAny(pause.facts) && html`<${Part} label="Facts"><${Value} value=${pause.facts} /><//>`}
      ${!isCode(pause) && html`<${Evidence} records=${background.evidence} />`}
      ${!editing && html`<${Arguments} pause=${pause} />`}
      ${
        changed &&
        html`
          <${Part} label="Changed since proposed">
            <${ActionChanges} before=${call.proposed} after=${shown} />
          <//>
        `
      }
      ${isCode(pause) ? html`<${Evidence} records=${background.evidence} folded />` : request}
      ${call.said && html`<${Part} label="Agent said"><${Folded} text=${call.said} /><//>`}
      ${
        hasAny(pause.annotations) &&
        html`<${Part} label="Server's claim"><${Claims} annotations=${pause.annotations} /><//>`
      }
      ${
        isOpen(pause) &&
        pause.reviews.length > 0 &&
        html`<${Part} label="Approvals"><${Quorum} ...${{ pause, inTimeline }} /><${NextEscalation} pause=${pause} /><//>`
      }
      ${isOpen(pause) && html`<${Caller} call=${call} />`}
    </div>
  `;
}
