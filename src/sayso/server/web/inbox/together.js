// The selected pauses, one under another, to approve or reject together. Each stays a decision of its own.

import { KEYS } from "../card/choices.js";
import { useBackground } from "../card/evidence.js";
import { ignoreDoubleClick, Labelled, Note, Panel, Unsent } from "../card/panel.js";
import { Heading, Question } from "../card/question.js";
import { Receipt } from "../card/receipt.js";
import { attempts } from "../card/sending.js";
import { useAction } from "../data/loading.js";
import { decideAll, isOpen, pauses } from "../data/pauses.js";
import { changeEntry } from "../data/store.js";
import { TextArea } from "../edit/inputs.js";
import { offerFocus } from "../ui/focus.js";
import { hint, useKeys } from "../ui/keys.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../ui/preact.js";
import { link } from "../ui/route.js";
import { Back } from "../ui/split.js";
import { capital, count } from "../ui/words.js";
import { plain } from "../values/visible.js";
import { dropDecided, isSelectable, selection, toggle } from "./selection.js";

/** `onShown` is told once the end of the whole card has been on screen. */
function Member({ pause, error, onShown }) {
  const background = useBackground(pause);
  const end = useRef(null);
  useEffect(() => {
    const observer = new IntersectionObserver(
      (seen) => seen.some((each) => each.isIntersecting) && onShown(),
    );
    if (background.ready) observer.observe(end.current);
    return () => observer.disconnect();
  }, [background.ready]);
  const leaveOut = html`
    <div class="actions">
      <button type="button" class="button quiet small" onClick=${() => toggle(pause)}>Leave out</button>
    </div>
  `;
  return html`
    <article class="card ${pause.status}" aria-busy=${!background.ready} aria-label="Pause on ${plain(pause.shown.name)}">
      <${Heading} pause=${pause} />
      <${Question} ...${{ pause, background }} />
      <div ref=${end}>${error && html`<div class="callout-place"><${Unsent} error=${error} /></div>`}</div>
      ${isOpen(pause) ? isSelectable(pause) && leaveOut : html`<${Receipt} pause=${pause} />`}
    </article>
  `;
}

function Confirmation({ draft, update, ids, unseen, sending, onCancel }) {
  const { type, message, note } = draft;
  const approves = type === "approve";
  const words = `${capital(type)} ${count(ids.length, "call")}`;
  const decision = { type, note: note || null, ...(!approves && { message: message || null }) };
  return html`
    <${Panel}
      title=${words}
      submit=${words}
      tone=${approves ? "approve" : "danger"}
      onSubmit=${() => (approves && unseen ? refuseUnread(unseen) : sending.run(ids, decision))}
      onCancel=${onCancel}
      busy=${sending.busy}
      problem=${html`<${Unsent} error=${sending.error} />`}
      hasTyping=${Boolean(message || note)}
      shows=${ids.join()}
    >
      ${
        !approves &&
        html`
          <${Labelled} label="Message to each agent" optional>
            <${TextArea} rows=${2} value=${message ?? ""} onChange=${(message) => update({ message })} />
          <//>
        `
      }
      <${Note} ...${{ draft, update }} />
    <//>
  `;
}

const refuseUnread = (unseen) =>
  hint(`Nothing was decided: ${count(unseen, "card")} still to read. J scrolls on.`);

export function Together() {
  const { byId } = pauses.use();
  const members = selection.use().flatMap((id) => byId.get(id) ?? []);
  const ids = members.filter(isSelectable).map((pause) => pause.id);
  const [shown, setShown] = useState(new Set());
  const unseen = ids.filter((id) => !shown.has(id)).length;
  const [draft, setDraft] = useState(null);
  const [outcome, setOutcome] = useState(null);
  const scroller = useRef(null);
  const bar = useRef(null);
  useLayoutEffect(() => {
    offerFocus(scroller.current);
    return dropDecided;
  }, []);

  const sending = useAction(async (sent, decision) => {
    const errors = await decideAll(sent, decision).catch((error) => {
      if (scroller.current) throw error;
      return new Map(sent.map((id) => [id, error]));
    });
    // If the person has moved on, a failure is told as that of a single decision is.
    for (const [id, error] of scroller.current ? [] : errors)
      changeEntry(attempts, id, { pause: byId.get(id), type: decision.type, error });
    const recorded = sent.length - errors.size;
    setOutcome({ type: decision.type, errors, recorded, left: members.length - recorded });
    setDraft(null);
  });
  function choose(type) {
    if (type === "approve" && unseen) return refuseUnread(unseen);
    bar.current.focus({ preventScroll: true });
    setDraft({ type });
  }
  const turnPage = (pages) => scroller.current.scrollBy(0, pages * 0.8 * scroller.current.clientHeight);
  const deciding = ids.length &&
    !draft && { [KEYS.approve]: () => choose("approve"), [KEYS.reject]: () => choose("reject") };
  useKeys({ j: () => turnPage(1), k: () => turnPage(-1), ...deciding });

  const member = (pause) => html`
    <${Member}
      key=${pause.id}
      pause=${pause}
      error=${outcome?.errors.get(pause.id)}
      onShown=${() => setShown((before) => new Set(before).add(pause.id))}
    />
  `;
  const buttons = html`
    <div class="actions" onClickCapture=${ignoreDoubleClick}>
      ${
        ids.length > 0 &&
        html`
          <button type="button" class="button approve" aria-disabled=${unseen > 0} onClick=${() => choose("approve")}>
            Approve ${ids.length}
          </button>
          <button type="button" class="button" onClick=${() => choose("reject")}>Reject ${ids.length}</button>
        `
      }
      <p class="hint" role="status">${summary(outcome, unseen, ids.length)}</p>
    </div>
  `;
  const update = (changes) => setDraft({ ...draft, ...changes });
  const confirmation = { draft, update, ids, unseen, sending, onCancel: () => setDraft(null) };
  return html`
    <div class="detail-head">
      <${Back} href=${link("inbox")}>Inbox<//>
      <span class="detail-title hint">${count(members.length, "pause")} selected</span>
    </div>
    <div class="scroll together" ref=${scroller} tabindex="0" role="region" aria-label="Selected pauses">
      <div class="column">${members.map(member)}</div>
    </div>
    <div class="together-bar">
      <div class="column">
        <div class="card open" ref=${bar} tabindex="-1">
          ${draft && ids.length > 0 ? html`<${Confirmation} ...${confirmation} />` : buttons}
        </div>
      </div>
    </div>
  `;
}

function summary(outcome, unseen, open) {
  if (outcome) {
    const recorded = `${count(outcome.recorded, outcome.type === "approve" ? "approval" : "rejection")} recorded.`;
    return outcome.left ? `${recorded} ${count(outcome.left, "pause")} left alone: see the cards.` : recorded;
  }
  if (!open) return "No selected pause waits for you.";
  return unseen ? `Scroll through all of them to approve: ${count(unseen, "card")} to go.` : "";
}
