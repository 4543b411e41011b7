// Which pauses the person has selected, to decide them together.

import { offers } from "../card/choices.js";
import { drafts } from "../card/draft.js";
import { obstacle } from "../card/standing.js";
import { isOpen, pauses } from "../data/pauses.js";
import { session } from "../data/session.js";
import { store } from "../data/store.js";
import { Icon } from "../ui/icon.js";
import { hint } from "../ui/keys.js";
import { html } from "../ui/preact.js";
import { link } from "../ui/route.js";
import { plain } from "../values/visible.js";

/** As many as the API decides in one request. */
const MOST = 200;

/** In place of a pause's id in the address, this shows the selected ones. */
export const TOGETHER = "selected";

/** The ids, in the order in which they were selected. */
export const selection = store([]);

/** Whether this person could both approve and reject it with no more said. One with a draft has more to say. */
export function isSelectable(pause) {
  const { me } = session.get();
  if (!pause || !isOpen(pause) || obstacle(pause, me) || drafts.get().get(pause.id)?.panel) return false;
  const offered = offers(pause, me);
  return offered.has("approve") && offered.has("reject");
}

function add(more) {
  const ids = [...new Set([...selection.get(), ...more.filter(isSelectable).map((pause) => pause.id)])];
  if (ids.length > MOST) hint(`At most ${MOST} pauses are decided together.`);
  selection.set(ids.slice(0, MOST));
}

export function toggle(pause) {
  if (selection.get().includes(pause.id)) selection.set(selection.get().filter((id) => id !== pause.id));
  else if (isSelectable(pause)) add([pause]);
  else hint("This pause cannot be decided together with others.");
}

/** Selects all of these or, if that would add none, clears the selection. */
export function toggleAll(listed) {
  const before = selection.get().length;
  add(listed);
  if (selection.get().length === before) selection.set([]);
}

export const dropDecided = () =>
  selection.set(selection.get().filter((id) => isSelectable(pauses.get().byId.get(id))));

// These are buttons, because the focus on an input would count as typing, and turn the single keys off.
function Tick({ checked, label, onClick }) {
  return html`
    <button type="button" class="tick" role="checkbox" aria-checked=${checked} aria-label=${label} onClick=${onClick}>
      <${Icon} name="check" />
    </button>
  `;
}

export function RowTick({ pause }) {
  const checked = selection.use().includes(pause.id);
  const label = `Select ${plain(pause.shown.name)} ${pause.id.slice(0, 8)}`;
  return (
    (checked || isSelectable(pause)) &&
    html`<${Tick} ...${{ checked, label }} onClick=${() => toggle(pause)} />`
  );
}

export function SelectionBar({ listed, children }) {
  const ids = selection.use();
  const selectable = listed.filter(isSelectable);
  const all = ids.length === MOST || (ids.length > 0 && selectable.every((pause) => ids.includes(pause.id)));
  return html`
    <div class="selection">
      <${Tick} checked=${all} label="Select all" onClick=${() => toggleAll(listed)} />
      ${!ids.length && html`<span class="hint" aria-hidden="true">Select all</span>`}
      ${ids.length > 0 && html`<a class="button primary small" href=${link("inbox", TOGETHER)}>Review ${ids.length} selected</a>`}
      ${children}
    </div>
  `;
}
