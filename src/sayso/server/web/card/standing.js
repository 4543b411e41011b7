// Where the signed-in person stands with a pause. It only chooses what to offer: the server has the last word.

import { same } from "../data/json.js";
import { may } from "../data/session.js";
import { listed } from "../ui/words.js";

const fold = (name) => name?.trim().toLowerCase();

export const isMe = (me, name) => fold(name) === fold(me.name);

export const hasVoted = (me, pause, type) =>
  pause.decisions.some((vote) => isMe(me, vote.by) && vote.type === type);

/** For each review: who may give it by now, how many approvals it takes, and how many are given. */
export const progress = (pause) =>
  pause.reviews.map(({ reviewers: named, approvals, escalation }) => {
    const joined = named.length > 0 && pause.escalated.find((each) => same(each, escalation));
    const reviewers = [...new Set([...named, ...(joined ? joined.reviewers : [])])];
    const wanted = reviewers.map(fold);
    const counts = (vote) => !wanted.length || vote.groups.some((group) => wanted.includes(fold(group)));
    return { reviewers, approvals, given: Math.min(approvals, pause.decisions.filter(counts).length) };
  });

/** Whether an escalation has made the votes so far enough, so that a voter may confirm theirs. */
export const awaitsConfirmation = (pause) =>
  pause.escalated.length > 0 && progress(pause).every(({ approvals, given }) => given === approvals);

/** Why this person cannot decide the pause, or null if they can. */
export function obstacle(pause, me) {
  const ownRun = may(me, "start") && isMe(me, pause.started_by);
  if (may(me, "auditor") && !may(me, "review") && !ownRun)
    return "An auditor reads the record and decides nothing.";
  const toggled = !pause.reviews.length && pause.reasons.every((reason) => reason.kind === "interrupt");
  if (!may(me, "review") && !toggled) return "The policy paused this, so a reviewer has to decide.";
  if (!pause.reviewers.length) return null;
  const groups = listed(pause.reviewers, "disjunction");
  if (isMe(me, pause.started_by))
    return `You started this run, so someone else from ${groups} has to decide.`;
  const belongs = pause.reviewers.some((group) => me.groups.map(fold).includes(fold(group)));
  return belongs ? null : `Only members of ${groups} may decide this.`;
}
