// The buttons of an open card.

import { isInDoubt } from "../data/pauses.js";
import { may } from "../data/session.js";
import { Icon } from "../ui/icon.js";
import { heldBack, refuseUnseen } from "../ui/keys.js";
import { html } from "../ui/preact.js";
import { sharesThread } from "./caller.js";
import { hasCommand, partsOf } from "./code.js";
import { overBudget } from "./forms.js";
import { ignoreDoubleClick, Unsent } from "./panel.js";
import { awaitsConfirmation, isMe } from "./standing.js";

const IN_DOUBT = [
  ["respond", "It happened", "Record its result, and go on."],
  ["retry", "It did not happen", "Run it again. If it did happen, it happens twice."],
  ["reject", "I cannot tell", "Go on, and tell the agent so."],
];

// As in the terminal, so that no habit from there approves what it meant to stop.
export const KEYS = {
  approve: "c",
  edit: "e",
  reject: "r",
  respond: "s",
  topUp: "u",
  commands: "p",
  abort: "a",
};

/** What is on offer, by the name of its form. "approve" and "agree" have none, and are sent at a press. */
export function offers(pause, me) {
  const { kind } = pause.call;
  const offered = new Set(pause.choices);
  const [first] = pause.decisions;
  const voted = pause.decisions.some((vote) => isMe(me, vote.by)) && !awaitsConfirmation(pause);
  if (kind === "model") offered.delete("reject"); // it would end the run, as stopping does
  if (first) {
    // Later votes have to agree with the first.
    for (const type of ["respond", "retry"]) offered.delete(type);
    if (voted || ["respond", "retry"].includes(first.type)) offered.delete("approve");
    // On an unknown outcome, each person goes through the same form as the first, with its warning.
    if (!voted && !offered.has("approve")) offered.add(isInDoubt(pause) ? first.type : "agree");
  }
  if (offered.has("approve")) {
    offered.add("note");
    if (overBudget(pause)) offered.add("topUp");
    const liftable =
      !pause.reviewers.length &&
      pause.approvals === 1 &&
      pause.reasons.every(({ kind }) => ["interrupt", "action"].includes(kind));
    if (liftable && ["tool", "worker"].includes(kind) && may(me, "review") && sharesThread(pause.call)) {
      offered.add("remember");
      const parts = partsOf(pause);
      if (hasCommand(pause) && (!parts.length || parts.some((part) => part.patterns.length)))
        offered.add("commands");
    }
  }
  return offered;
}

export function Choices({ pause, offered, choose, sending, withKeys, tooSoon }) {
  const [first] = pause.decisions;
  const inDoubt = isInDoubt(pause);
  const isQuestion = pause.call.kind === "question";
  const aboutToApprove = heldBack.use()?.key === KEYS.approve;

  const button = (name, label, look = "quiet") =>
    offered.has(name) &&
    html`
      <button
        type="button"
        class="button ${look}"
        aria-busy=${sending.busy || (aboutToApprove && name === "approve")}
        aria-disabled=${tooSoon && look === "approve"}
        aria-keyshortcuts=${withKeys ? KEYS[name] : undefined}
        onClick=${() => (tooSoon && look === "approve" ? refuseUnseen() : choose(name))}
      >
        ${label}
      </button>
    `;
  const outcome = ([name, title, consequence]) =>
    button(name, html`<b>${title}</b> <span>${consequence}</span>`, "outcome");

  return html`
    <div class="actions" onClickCapture=${ignoreDoubleClick}>
      <${Unsent} error=${sending.error} />
      <div class="foremost">
        ${button("agree", `Agree with ${first?.by}`, "approve")}
        ${button("approve", "👍 Approve", "approve")}
        ${button(
          "edit",
          html`
            <${Icon} name="edit" />
            Edit
          `,
          "",
        )}
        ${button("topUp", "Top up", "")}
        ${isQuestion && button("respond", "Answer", "primary")}
        ${inDoubt && IN_DOUBT.map(outcome)}
      </div>
      ${!inDoubt && button("reject", "Reject")}
      ${!inDoubt && !isQuestion && button("respond", "Respond")}
      ${button("abort", "Stop run")}
      <span class="gap" />
      ${button("commands", "Allow command")}
      ${button("remember", "Always allow")}
      ${button("note", "Add note")}
    </div>
  `;
}
