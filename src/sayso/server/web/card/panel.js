// The form that takes the place of a card's buttons once one has been pressed.

import { TextArea } from "../edit/inputs.js";
import { FIELD } from "../ui/focus.js";
import { endTyping, refuseUnseen, useKeys } from "../ui/keys.js";
import { html, useLayoutEffect, useRef, useState } from "../ui/preact.js";
import { useShown } from "../ui/seen.js";
import { Problem } from "../ui/states.js";
import { failure } from "./sending.js";

/** The second click of a double click would land on whatever has taken the place of the first one's button. */
export function ignoreDoubleClick(event) {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}

/** Why a decision failed. */
export function Unsent({ error }) {
  return html`<${Problem} error=${error && { message: `Your decision ${failure(error)}. ${error.message}` }} />`;
}

/** A form that merely comes into view must not take the keys, so it takes the focus only from its own card. */
export const isInUse = (element) => element.closest(".card").contains(document.activeElement);

export function focusForm(form) {
  form.scrollIntoView({ block: "nearest" });
  (form.querySelector(FIELD) ?? form).focus({ preventScroll: true });
}

function AskToDiscard({ onKeep, onDiscard }) {
  const keep = useRef(null);
  useLayoutEffect(() => keep.current.focus(), []);
  return html`
    <p class="question" role="alert">Discard what you have typed?</p>
    <button type="button" class="button primary" ref=${keep} onClick=${onKeep}>Keep editing</button>
    <button type="button" class="button quiet" onClick=${onDiscard}>Discard</button>
  `;
}

/**
 * `problem` is shown above the buttons. With `hasTyping`, Esc asks before it cancels. A form that `shows` something
 * which the card does not is sent only once that has been seen, and one that `decides` nothing at any time.
 */
export function Panel({
  title,
  tools,
  submit,
  tone = "primary",
  cancel = "Cancel",
  onSubmit,
  onCancel,
  busy,
  problem,
  hasTyping = false,
  decides = true,
  shows,
  children,
}) {
  const form = useRef(null);
  const [asking, setAsking] = useState(false);
  useLayoutEffect(() => void (!asking && isInUse(form.current) && focusForm(form.current)), [asking, shows]);
  const tooSoon = useShown(form, shows);

  function leave() {
    endTyping();
    onCancel();
  }
  useKeys(
    {
      send: () => asking || form.current.requestSubmit(),
      escape: () => (hasTyping ? setAsking(!asking) : leave()),
    },
    { deciding: decides ? ["send"] : [], subject: form, scope: () => form.current.closest(".card") },
  );
  function send(event) {
    event.preventDefault();
    if (tooSoon) return refuseUnseen();
    if (decides) endTyping();
    onSubmit();
  }

  const buttons = html`
    <button class="button ${tone}" aria-busy=${busy} aria-disabled=${tooSoon}>${submit}</button>
    <button type="button" class="button quiet" onClick=${leave}>${cancel}</button>
  `;
  return html`
    <form class="panel" ref=${form} tabindex="-1" onSubmit=${send}>
      <div class="panel-body">
        <div class="panel-head">
          <h3>${title}</h3>
          ${tools}
        </div>
        ${children}
      </div>
      <div class="actions" onClickCapture=${ignoreDoubleClick}>
        ${problem}
        ${asking ? html`<${AskToDiscard} onKeep=${() => setAsking(false)} onDiscard=${leave} />` : buttons}
      </div>
    </form>
  `;
}

export function Labelled({ label, optional, children }) {
  return html`
    <label class="labelled">
      <span>
        ${label}${optional && html` <span class="hint">optional</span>`}
      </span>
      ${children}
    </label>
  `;
}

export function Note({ draft, update }) {
  return html`
    <${Labelled} label="Note for the record" optional>
      <${TextArea} value=${draft.note ?? ""} onChange=${(note) => update({ note })} />
    <//>
  `;
}
