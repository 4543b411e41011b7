// From a run's events to the tree of its steps.

import { later } from "../data/pauses.js";

/** A tool's message is in its call already, and a user's in the run's input, unless it opens a plan's step. */
function isShown({ role, content, detail }) {
  return { assistant: content.trim() !== "", critic: true, user: "step" in detail }[role];
}

/**
 * The run's steps in order, each a `message` or a `call` with its `pauses` and the `steps` under it.
 * `writing` maps a hand-over's id, or null for the run's own agent, to the reply that is still arriving.
 */
export function stepsOf(run, events, writing) {
  const top = [];
  const calls = new Map();
  const under = (parent) => calls.get(parent)?.steps ?? top;

  for (const { seq, message, pause, call = pause?.call } of events) {
    if (message && isShown(message)) under(message.parent).push({ key: seq, message });
    if (!call) continue;
    if (!calls.has(call.id)) {
      calls.set(call.id, { key: call.id, pauses: new Map(), steps: [] });
      under(call.parent).push(calls.get(call.id));
    }
    const step = calls.get(call.id);
    step.call = call;
    if (pause) step.pauses.set(pause.id, later(step.pauses.get(pause.id), pause));
  }

  for (const [parent, content] of writing) {
    const cut_off = run.status === "aborted";
    const message = { role: "assistant", content, detail: { cut_off } };
    under(parent).push({ key: "writing", writing: !cut_off, message });
  }
  if (run.status === "done" && run.output !== null) {
    const last = top.findLast((step) => step.message?.role === "assistant");
    if (last?.message.content === run.output) last.isAnswer = true;
    else top.push({ key: "output", output: run.output, isAnswer: true });
  }
  return top;
}
