// What the thread already knows about a call: what the agent was told, and whether the same call has run before.

import { useEvents } from "../data/live.js";
import { useLoaded } from "../data/loading.js";
import { fetchPause } from "../data/pauses.js";
import { Icon } from "../ui/icon.js";
import { html } from "../ui/preact.js";
import { Problem } from "../ui/states.js";
import { count } from "../ui/words.js";
import { Value } from "../values/value.js";
import { visible } from "../values/visible.js";
import { Part } from "./part.js";

/** Lists and events leave this out, so each card reads its own pause. Until that is `ready`, nothing is decided. */
export function useBackground(pause) {
  const { data, error, reload } = useLoaded(pause.id, () => fetchPause(pause.id));
  useEvents(({ thread, call }) => {
    if (thread === pause.thread && call?.name === pause.shown.name && call.id !== pause.call.id) reload();
  });
  const { evidence = [], ran_before = [] } = data ?? {};
  return {
    evidence,
    timesRun: ran_before.length,
    ready: Boolean(data || error),
    error: !data && error,
    reload,
  };
}

export function RanBefore({ background: { timesRun, error, reload } }) {
  const unread = { message: `It is not known whether this call has run before. ${error?.message}` };
  if (error) return html`<div class="callout-place"><${Problem} error=${unread} retry=${reload} /></div>`;
  if (!timesRun) return null;
  return html`
    <div class="callout bad" role="alert">
      <${Icon} name="alert" />
      <p><b>The same call has already taken effect in this thread</b>, ${timesRun > 1 ? count(timesRun, "time") : "once"}.</p>
    </div>
  `;
}

/** The most telling record is open, unless it is `folded` like the others. */
export function Evidence({ records, folded = false }) {
  const record = ({ argument, name, record, cut }, open) => html`
    <details open=${open}>
      <summary class="hint">
        About <code>${visible(argument)}</code>, from <code>${visible(name)}</code>${cut && ", shortened"}
      </summary>
      <div class="record" tabindex="0"><${Value} value=${record} /></div>
    </details>
  `;
  if (!records.length) return null;
  const [first, ...others] = records;
  const more = html`
    <details>
      <summary class="hint">${count(others.length, "more record")}</summary>
      ${others.map((each) => record(each, true))}
    </details>
  `;
  return html`<${Part} label="What the agent saw"><div class="evidence">${record(first, !folded)}${others.length > 0 && more}</div><//>`;
}
