// Where the signed-in person stands with a pause. It only chooses what to offer: the server has the last word.

import { may } from "../data/session.js";
import { listed } from "../ui/words.js";

const fold = (name) => name?.trim().toLowerCase();

export const isMe = (me, name) => fold(name) === fold(me.name);

export const hasVoted = (me, pause, type) =>
  pause.decisions.some((vote) => isMe(me, vote.by) && vote.type === type);

/** Why this person cannot decide the pause, or null if they can. */
export function obstacle(pause, me) {
  const toggled = !pause.reviews.length && pause.reasons.every((reason) => reason.kind === "interrupt");
  if (!may(me, "review") && !toggled) return "The policy paused this, so a reviewer has to decide.";
  if (!pause.reviewers.length) return null;
  const groups = listed(pause.reviewers, "disjunction");
  if (isMe(me, pause.started_by))
    return `You started this run, so someone else from ${groups} has to decide.`;
  const belongs = pause.reviewers.some((group) => me.groups.map(fold).includes(fold(group)));
  return belongs ? null : `Only members of ${groups} may decide this.`;
}
