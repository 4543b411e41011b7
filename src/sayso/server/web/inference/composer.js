// Where a message is written and sent, and a run stopped.

import { Allowances, withdraw } from "../card/allowances.js";
import { at } from "../data/api.js";
import { typeOf } from "../data/json.js";
import { useAction } from "../data/loading.js";
import { postAsMe } from "../data/session.js";
import { changeEntry, personal } from "../data/store.js";
import { TextArea } from "../edit/inputs.js";
import { DRAFTS_AS_TEXT, Typed } from "../edit/typed.js";
import { StopWithNote } from "../timeline/stop.js";
import { Icon } from "../ui/icon.js";
import { html, useLayoutEffect, useRef, useState } from "../ui/preact.js";
import { Problem } from "../ui/states.js";
import { plain } from "../values/visible.js";
import { asRequest, Toggles, togglesOf } from "./toggles.js";

/** The unsent `text` and the `toggles` of each thread, and of each agent's new one. */
const unsent = personal("unsent", new Map(), DRAFTS_AS_TEXT);

const keyOf = (agent, thread) => thread ?? `new ${agent.name}`;

/** Takes a sent text out of its field. What has been typed since goes on to the thread of its run. */
function clearSent(key, sent, thread) {
  const { text = "" } = unsent.get().get(key) ?? {};
  if (key !== thread) changeEntry(unsent, key, null);
  changeEntry(unsent, thread, { text: text.startsWith(sent) ? text.slice(sent.length) : text });
}

export function useUnsent(agent, thread) {
  const key = keyOf(agent, thread);
  const change = (changes) => changeEntry(unsent, key, changes);
  return [unsent.use().get(key) ?? {}, change];
}

/** A user's own graph may take its state as input, so for one of those a JSON object is sent as such. */
function inputFor(agent, text) {
  const value = agent.template === null && new Typed("json", text).value;
  return typeOf(value) === "object" ? value : text;
}

const randomKey = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");

/** Gives a run these switches. Resolves to the run, or to null if it has ended meanwhile. */
async function switchRun(run, toggles) {
  try {
    return await postAsMe(at("runs", run.id, "switches"), asRequest(toggles));
  } catch (error) {
    if (error.code === "ended") return null;
    throw error;
  }
}

/** `onChanged` gets a run that has been started, or whose switches have been changed. */
export function Composer({ agent, thread, lastRun: listed, onChanged }) {
  const [{ text = "", toggles: chosen }, change] = useUnsent(agent, thread);
  // The server's answer to a request is newer than the list of runs, until that has been read again.
  const [answered, setAnswered] = useState(null);
  useLayoutEffect(() => setAnswered(null), [listed]);
  const lastRun = answered ?? listed;
  const unfinished = ["queued", "running", "paused"].includes(lastRun?.status);
  const latest = () => unsent.get().get(keyOf(agent, thread))?.toggles;

  const switching = useAction(async () => {
    for (let sent; sent !== latest(); ) {
      sent = latest();
      const run = await switchRun(lastRun, sent);
      if (!run) return; // they are kept for the next message
      setAnswered(run);
      onChanged(run);
    }
    change({ toggles: undefined });
  });
  // During a run, the switches show what the run really has.
  const toggles = (unfinished && !switching.busy ? null : chosen) ?? togglesOf(lastRun);
  const attempt = useRef({ body: null, key: null });
  const form = useRef(null);
  useLayoutEffect(() => {
    if (matchMedia("(hover)").matches) form.current.querySelector("textarea").focus();
  }, []);

  const send = useAction(async () => {
    const body = { agent: agent.name, input: inputFor(agent, text), thread, ...asRequest(toggles) };
    // Sending the same again, after an answer was lost, must not start a second run.
    if (attempt.current.body !== JSON.stringify(body))
      attempt.current = { body: JSON.stringify(body), key: randomKey() };
    const run = await postAsMe(at("runs"), body, { "Idempotency-Key": attempt.current.key });
    attempt.current = { body: null, key: null };
    const turned = latest() !== chosen && latest();
    clearSent(keyOf(agent, thread), text, run.thread);
    changeEntry(unsent, run.thread, { toggles: turned || undefined });
    try {
      if (thread) setAnswered(run);
      if (turned) await switchRun(run, turned);
    } finally {
      onChanged(run);
    }
  });
  const stop = useAction(() => postAsMe(at("runs", lastRun.id, "abort")));
  // Ticking a tool asks for its pauses, so it ends what "Always allow" gave that tool.
  const tick = useAction((names) => Promise.all(names.map((name) => withdraw(thread, name))));
  function toggle(next) {
    change({ toggles: next });
    if (unfinished) switching.run();
    else if (thread) tick.run(next.only.filter((name) => !toggles.only.includes(name)));
  }

  function submit(event) {
    event.preventDefault();
    if (text.trim() && !unfinished) send.run();
  }
  const press = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && submit(event);
  const placeholder =
    lastRun?.status === "paused" ? "Waiting for a decision above" : `Message ${plain(agent.name)}`;

  return html`
    <form class="composer" ref=${form} onSubmit=${submit}>
      <${Problem} error=${send.error ?? stop.error ?? switching.error ?? tick.error} />
      ${thread && html`<${Allowances} thread=${thread} />`}
      ${unfinished && html`<${StopWithNote} key=${lastRun.id} run=${lastRun} />`}
      <div class="composer-box">
        <${TextArea}
          aria-label="Message"
          placeholder=${placeholder}
          value=${text}
          onChange=${(text) => change({ text })}
          onKeyDown=${press}
        />
        <div class="composer-bar">
          <${Toggles} agent=${agent} toggles=${toggles} onChange=${toggle} />
          ${
            unfinished
              ? html`
                  <button
                    key="stop"
                    type="button"
                    class="button"
                    onClick=${(event) => event.detail < 2 && stop.run()}
                  >
                    <${Icon} name="stop" />
                    Stop
                  </button>
                `
              : html`
                  <button key="send" class="button primary" disabled=${!text.trim()} aria-busy=${send.busy}>
                    <${Icon} name="up" />
                    Send
                  </button>
                `
          }
        </div>
      </div>
    </form>
  `;
}
