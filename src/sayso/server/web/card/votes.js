// Who has decided what.

import { at } from "../data/api.js";
import { useRecord } from "../data/loading.js";
import { isInDoubt } from "../data/pauses.js";
import { Icon } from "../ui/icon.js";
import { html } from "../ui/preact.js";
import { Clock } from "../ui/time.js";
import { count, dollars, listed } from "../ui/words.js";
import { ActionChanges } from "../values/changes.js";
import { Value } from "../values/value.js";
import { visible } from "../values/visible.js";
import { reach } from "./caller.js";
import { progress } from "./standing.js";

/** The word, tone and icon of each decision, and of each way for a pause to close without one. */
const OUTCOMES = {
  approve: ["Approved", "good", "check"],
  edit: ["Edited", "good", "edit"],
  reject: ["Rejected", "bad", "cross"],
  respond: ["Answered", "info", "reply"],
  abort: ["Stopped", "plain", "stop"],
  expired: ["Expired", "plain", "clock", "Nobody decided in time, so the call did not run."],
  cancelled: ["Cancelled", "plain", "stop", "The run ended before anyone decided."],
  superseded: ["Superseded", "plain", "retry", "A new pause took its place."],
};

/** Where the call may have run already, no word may suggest that it did not. */
const OUTCOMES_IN_DOUBT = {
  ...OUTCOMES,
  respond: ["Confirmed as done", "good", "check"],
  retry: ["Retry approved", "info", "retry"],
  reject: ["Left unknown", "wait", "alert"],
  expired: ["Expired", "plain", "clock", "Nobody decided in time, so the outcome stays unknown."],
  cancelled: [
    "Cancelled",
    "plain",
    "stop",
    "The run ended before anyone decided. The call may have taken effect.",
  ],
};

const outcomesOf = (pause) => (isInDoubt(pause) ? OUTCOMES_IN_DOUBT : OUTCOMES);

const voter = ({ by, via }) => (via ? `${by} via ${via}` : by);

/** How a closed pause ended, in a few words. */
export function ending(pause) {
  const vote = pause.status === "decided" && pause.decisions.at(-1);
  const [word] = outcomesOf(pause)[vote ? vote.type : pause.status];
  return vote ? `${word} by ${voter(vote)}` : word;
}

function extras({ remember, commands, top_up }, pause) {
  const added = [top_up?.tokens > 0 && count(top_up.tokens, "token"), top_up?.usd > 0 && dollars(top_up.usd)];
  return [
    remember && [", always allowed ", reach(pause)],
    commands.length > 0 && [
      ", allowed ",
      commands.map((each) => html`<code>${visible(each)}</code>${" "}`),
      reach(pause),
    ],
    top_up && `, topped up by ${listed(added.filter(Boolean))}`,
  ];
}

function Line({ outcome, at, words, children }) {
  const [word, tone, icon, meaning] = outcome;
  return html`
    <li class="vote">
      <span class="mark ${tone}"><${Icon} name=${icon} /></span>
      <p>
        <b>${word}</b>
        ${words ?? `. ${meaning}`}
      </p>
      <${Clock} at=${at} />
      ${children}
    </li>
  `;
}

function Vote({ vote, pause }) {
  const { before } = vote;
  const quote = (label, text) => text && html`<p class="quote"><span>${label}</span> ${visible(text)}</p>`;
  return html`
    <${Line} outcome=${outcomesOf(pause)[vote.type]} at=${vote.at} words=${[" by ", visible(voter(vote)), extras(vote, pause)]}>
      ${before && html`<div><${ActionChanges} before=${before} after=${vote} /></div>`}
      ${vote.type === "respond" && !pause.call.forgotten && html`<div><${Value} value=${vote.result} /></div>`}
      ${quote("To the agent", vote.message)}${quote("Note", vote.note)}
    <//>
  `;
}

/** `votes` are the ones to show, if not just those that count on this pause. */
export function Votes({ pause, votes = pause.decisions }) {
  const lapsed = !["open", "decided"].includes(pause.status);
  return html`
    <ul class="votes">
      ${votes.map((vote) => html`<${Vote} ...${{ vote, pause }} />`)}
      ${lapsed && html`<${Line} outcome=${outcomesOf(pause)[pause.status]} at=${pause.closed_at} />`}
    </ul>
  `;
}

/** The edits that led to this pause, and then the decisions on it. An edit that was carried over is shown once. */
export function useDecisionsSoFar(pause) {
  const edits = useRecord(pause.supersedes && at("pauses", pause.id)).data?.earlier_edits;
  if (!edits) return pause.decisions;
  return [...edits, ...pause.decisions.filter((vote) => !(vote.carried && vote.type === "edit"))];
}

/** What the reviews call for, and how far they are met. A timeline shows the earlier decisions itself. */
export function Quorum({ pause, inTimeline }) {
  const soFar = useDecisionsSoFar(pause);
  const votes = inTimeline ? pause.decisions.filter((vote) => !vote.carried) : soFar;
  const review = ({ reviewers, approvals, given }) => {
    const from = reviewers.length ? ` from ${listed(reviewers, "disjunction")}` : "";
    return html`<p>${given} of ${count(approvals, "approval")}${visible(from)}</p>`;
  };
  return html`
    ${progress(pause).map(review)}${votes.length > 0 && html`<${Votes} ...${{ pause, votes }} />`}
  `;
}
