// The form that takes the place of a card's buttons once one has been pressed.

import { TextArea } from "../edit/inputs.js";
import { html, useLayoutEffect, useRef } from "../ui/preact.js";
import { Problem } from "../ui/states.js";

/** The second click of a double click would land on whatever has taken the place of the first one's button. */
export function ignoreDoubleClick(event) {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}

export function Panel({
  title,
  tools,
  submit,
  tone = "primary",
  cancel = "Cancel",
  onSubmit,
  onCancel,
  sending,
  children,
}) {
  const form = useRef();
  useLayoutEffect(() => {
    // Only after a press in this card: a form that merely comes into view must not take the keys.
    if (!form.current.closest(".card").contains(document.activeElement)) return;
    form.current.scrollIntoView({ block: "nearest" });
    (form.current.querySelector("input, textarea, select") ?? form.current).focus({ preventScroll: true });
  }, []);

  function send(event) {
    event.preventDefault();
    onSubmit();
  }
  function press(event) {
    if (event.key === "Escape") onCancel?.();
    if (event.key !== "Enter") return;
    // A key that is held would go on to send the next form too.
    if (event.repeat && !event.target.matches("textarea")) event.preventDefault();
    if (!event.repeat && (event.ctrlKey || event.metaKey)) send(event);
  }

  return html`
    <form
      class="panel"
      ref=${form}
      tabindex="-1"
      onKeyDown=${press}
      onSubmit=${send}
    >
      <div class="panel-body">
        <div class="panel-head">
          <h3>${title}</h3>
          ${tools}
        </div>
        ${children}
      </div>
      <div class="actions" onClickCapture=${ignoreDoubleClick}>
        <${Problem} error=${sending.error} />
        <button class="button ${tone}" aria-busy=${sending.busy}>${submit}</button>
        ${onCancel && html`<button type="button" class="button quiet" onClick=${onCancel}>${cancel}</button>`}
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
