// Stops a run with a note for the record, whether or not the run has a pause.

import { Note } from "../card/panel.js";
import { at } from "../data/api.js";
import { useAction } from "../data/loading.js";
import { postAsMe } from "../data/session.js";
import { html, useLayoutEffect, useRef, useState } from "../ui/preact.js";
import { Problem } from "../ui/states.js";

/** Give it `key=${run.id}`. It is no `form`, because the message box that holds it is one. */
export function StopWithNote({ run }) {
  const [draft, setDraft] = useState(null);
  const stop = useAction(() => postAsMe(at("runs", run.id, "abort"), { note: draft.note || null }));
  const box = useRef(null);
  useLayoutEffect(() => {
    box.current?.querySelector("textarea").focus();
    box.current?.scrollIntoView({ block: "nearest" });
  }, [Boolean(draft)]);
  if (!draft)
    return html`<button type="button" class="button quiet small stop-offer" onClick=${() => setDraft({})}>Stop with a note</button>`;
  return html`
    <div class="stopping" role="group" aria-label="Stop with a note" ref=${box}>
      <${Note} draft=${draft} update=${setDraft} />
      <${Problem} error=${stop.error} />
      <div>
        <button type="button" class="button danger" aria-busy=${stop.busy} onClick=${() => stop.run()}>
          Stop the run
        </button>
        <button type="button" class="button quiet" onClick=${() => setDraft(null)}>Cancel</button>
      </div>
    </div>
  `;
}
