// The card: one pause, the same in a chat, the inbox and the history.

import { isOpen } from "../data/pauses.js";
import { session } from "../data/session.js";
import { offerFocus } from "../ui/focus.js";
import { Icon } from "../ui/icon.js";
import { hint, useKeys } from "../ui/keys.js";
import { html, useLayoutEffect, useRef } from "../ui/preact.js";
import { useShown } from "../ui/seen.js";
import { plain, visible } from "../values/visible.js";
import { Choices, KEYS, offers } from "./choices.js";
import { changeDraft, useDraft } from "./draft.js";
import { useBackground } from "./evidence.js";
import { FORMS } from "./forms.js";
import { focusForm } from "./panel.js";
import { Heading, Question } from "./question.js";
import { Receipt } from "./receipt.js";
import { Secrets, useReveal, withValues } from "./secrets.js";
import { useSending, useShowsAttempt } from "./sending.js";
import { obstacle } from "./standing.js";

/** Give it `key=${pause.id}`. With `withKeys` it takes the focus, and answers to the single keys. */
export function Card({ pause, withKeys = false, inTimeline = false }) {
  const card = useRef(null);
  const { me } = session.get();
  const draft = useDraft(pause.id);
  const update = (changes) => changeDraft(pause.id, changes);
  const sending = useSending(pause);
  const why = obstacle(pause, me);
  const offered = isOpen(pause) && !why ? offers(pause, me) : new Set();
  const background = useBackground(pause);
  const reveal = useReveal(pause);
  useShowsAttempt(pause.id);
  const tooSoon = useShown(
    card,
    `${pause.decisions.length} votes, ${background.timesRun} runs`,
    background.ready,
  );
  useLayoutEffect(() => void (withKeys && offerFocus(card.current)), []);

  /** Changes the draft to another form or, with `null`, drops it and goes back to the buttons. */
  function turnTo(changes) {
    card.current.focus({ preventScroll: true }); // a form takes the focus only from its own card
    sending.dismiss();
    update(changes);
  }
  const close = () => turnTo(null);

  function choose(name) {
    if (name === draft.panel) focusForm(card.current.querySelector("form"));
    else if (name === "agree") sending.run({ type: "respond", result: pause.decisions[0].result });
    else if (name !== "approve") turnTo({ panel: name });
    else if (draft.panel) hint("This card has a draft. Send it with Ctrl+Enter, or cancel it with Esc.");
    else sending.run({ type: "approve" });
  }
  const keyed = withKeys ? [...offered].filter((name) => KEYS[name]) : [];
  const bindings = Object.fromEntries(keyed.map((name) => [KEYS[name], () => choose(name)]));
  useKeys(bindings, { deciding: [KEYS.approve], subject: card });

  function footer() {
    if (!isOpen(pause)) return html`<${Receipt} pause=${pause} />`;
    if (why)
      return html`
        <p class="actions barred">
          <${Icon} name="people" />
          <span>${visible(why)}</span>
        </p>
      `;
    if (draft.panel)
      return html`<${FORMS[draft.panel]} ...${{ pause, draft, update, close, sending, turnTo }} />`;
    return html`<${Choices} ...${{ pause, offered, choose, sending, withKeys, tooSoon }} />`;
  }

  return html`
    <article
      class="card ${pause.status}"
      ref=${card}
      tabindex="-1"
      aria-busy=${!background.ready}
      aria-label="Pause on ${plain(pause.shown.name)}"
    >
      <${Heading} pause=${pause} />
      <${Question} ...${withValues(pause, background, reveal.real)} inTimeline=${inTimeline} editing=${isOpen(pause) && draft.panel === "edit" && !draft.previewed && !reveal.real} />
      <${Secrets} ...${{ pause, reveal }} mayReveal=${isOpen(pause) && !why} />
      ${footer()}
    </article>
  `;
}
