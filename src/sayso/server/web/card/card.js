// The card: one pause, the same in a chat, the inbox and the history.

import { useAction } from "../data/loading.js";
import { decide, isOpen } from "../data/pauses.js";
import { session } from "../data/session.js";
import { Icon } from "../ui/icon.js";
import { html, useRef } from "../ui/preact.js";
import { plain, visible } from "../values/visible.js";
import { Choices } from "./choices.js";
import { useDraft } from "./draft.js";
import { FORMS } from "./forms.js";
import { Heading, Question } from "./question.js";
import { Receipt } from "./receipt.js";
import { obstacle } from "./standing.js";

/** Give it `key=${pause.id}`. With `withKeys` it answers to the single keys. */
export function Card({ pause, withKeys = false }) {
  const card = useRef();
  const { me } = session.get();
  const [draft, update] = useDraft(pause.id);
  // The pressed button is about to go, and focus would fall back to the top of the page.
  const holdFocus = () => card.current?.focus({ preventScroll: true });

  const sending = useAction(async (decision) => {
    update({ sent: decision.type });
    try {
      await decide(pause, decision);
    } catch (error) {
      // With no answer it may have been recorded all the same, and a conflict is told on the receipt.
      if (error.status && error.status !== 409) update({ sent: null });
      throw error;
    }
    if (card.current?.contains(document.activeElement)) holdFocus();
    update(null);
  });
  /** Changes the draft to another form or, with `null`, drops it and goes back to the buttons. */
  function turnTo(changes) {
    holdFocus();
    sending.dismiss();
    update(changes);
  }
  const open = (panel) => turnTo({ panel });
  const close = () => turnTo(null);

  function footer() {
    if (!isOpen(pause)) return html`<${Receipt} pause=${pause} />`;
    const why = obstacle(pause, me);
    if (why)
      return html`
        <p class="actions barred">
          <${Icon} name="people" />
          <span>${visible(why)}</span>
        </p>
      `;
    if (draft.panel)
      return html`<${FORMS[draft.panel]} ...${{ pause, draft, update, close, sending, turnTo }} />`;
    return html`<${Choices} ...${{ pause, me, open, sending, withKeys }} />`;
  }

  return html`
    <article
      class="card ${pause.status}"
      ref=${card}
      tabindex="-1"
      aria-label="Pause on ${plain(pause.shown.name)}"
    >
      <${Heading} pause=${pause} />
      <${Question} pause=${pause} editing=${isOpen(pause) && draft.panel === "edit" && !draft.confirming} />
      ${footer()}
    </article>
  `;
}
