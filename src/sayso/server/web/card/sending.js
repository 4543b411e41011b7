// Decisions on their way to the server. They outlive their cards, so a failure is told wherever the person is by then.

import { openings } from "../data/live.js";
import { decide, isOpen, later, pauses } from "../data/pauses.js";
import { session } from "../data/session.js";
import { changeEntry, store } from "../data/store.js";
import { html, useLayoutEffect } from "../ui/preact.js";
import { link } from "../ui/route.js";
import { Notice } from "../ui/states.js";
import { visible } from "../values/visible.js";
import { changeDraft } from "./draft.js";
import { hasVoted } from "./standing.js";
import { ending } from "./votes.js";

/** By the id of the pause, `{pause, type, busy, error}` of each decision that is not known to be recorded. */
export const attempts = store(new Map());
/** The pauses that are on screen, and so tell of their own failures. */
const onScreen = store(new Map());

const forget = (id) => changeEntry(attempts, id, null);

openings.watch(() => {
  const error = { status: 0, message: "The server is back, so send it again." };
  for (const [id, attempt] of attempts.get())
    if (attempt.error?.status === 0) changeEntry(attempts, id, { error });
});

async function send(pause, decision) {
  const { id } = pause;
  if (attempts.get().get(id)?.busy) return;
  changeEntry(attempts, id, { pause, type: decision.type, busy: true, error: null });
  changeDraft(id, { sent: decision.type });
  try {
    await decide(pause, decision);
    changeDraft(id, null);
    forget(id);
  } catch (error) {
    changeEntry(attempts, id, { busy: false, error });
  }
}

/** As `useAction`. `run` takes the decision. */
export function useSending(pause) {
  const { busy, error } = attempts.use().get(pause.id) ?? {};
  return { busy, error, run: (decision) => send(pause, decision), dismiss: () => error && forget(pause.id) };
}

/** For a component that itself shows what became of the decision on a pause. */
export function useShowsAttempt(id) {
  useLayoutEffect(() => {
    changeEntry(onScreen, id, {});
    return () => changeEntry(onScreen, id, null);
  }, [id]);
}

/** With no answer from the server itself, a decision may have been recorded all the same. */
export const failure = ({ status }) =>
  status === 0 || status >= 500 ? "may not have been recorded" : "was not recorded";

/** A notice for each decision that failed and whose card is out of sight. */
export function FailedDecisions() {
  const { byId } = pauses.use();
  const shown = onScreen.use();
  return [...attempts.use()].map(([id, { pause: then, type, error }]) => {
    const pause = later(then, byId.get(id));
    if (!error || shown.has(id) || hasVoted(session.get().me, pause, type)) return null;
    return html`
      <${Notice} key=${id} onDismiss=${() => forget(id)}>
        <b>Your decision on ${visible(pause.shown.name)} ${failure(isOpen(pause) ? error : {})}.</b>
        ${" "}${visible(isOpen(pause) ? error.message : `${ending(pause)} before you decided.`)}${" "}
        <a href=${link("inbox", id)}>Open the pause</a>
      <//>
    `;
  });
}
