// One run on the History page: its facts, its timeline and what can be done with it.

import { Allowances } from "../card/allowances.js";
import { at } from "../data/api.js";
import { useEvents } from "../data/live.js";
import { useRecord } from "../data/loading.js";
import { may, mayContinue, session } from "../data/session.js";
import { StopWithNote } from "../timeline/stop.js";
import { Timeline } from "../timeline/timeline.js";
import { Icon } from "../ui/icon.js";
import { html } from "../ui/preact.js";
import { link, route } from "../ui/route.js";
import { Back } from "../ui/split.js";
import { Pending } from "../ui/states.js";
import { Status } from "../ui/status.js";
import { elapsed, inFull } from "../ui/time.js";
import { Usage } from "../ui/usage.js";
import { visible } from "../values/visible.js";
import { Export } from "./export.js";

export function RunDetail({ id, agents }) {
  const record = useRecord(at("runs", id));
  useEvents((event) => event.run === id && ["run", "message"].includes(event.type) && record.reload());
  const run = record.data;
  const back = html`<${Back} href=${link("history", undefined, route.get().query)}>History<//>`;
  if (!run)
    return html`
      <div class="detail-head">${back}</div>
      <${Pending} of=${record} />
    `;

  const canChat =
    may(session.get().me, "start") && agents.some((agent) => agent.name === run.agent && !agent.external);
  const fact = (label, value) =>
    value &&
    html`
      <div>
        <dt>${label}</dt>
        <dd>${value}</dd>
      </div>
    `;
  return html`
    <div class="detail-head">
      ${back}
      <div class="detail-title">
        <h2>${visible(run.agent)}</h2>
        <${Status} status=${run.status} />
      </div>
      <${Export} query=${{ run: id }} what="this run" name="sayso-run-${id}" />
      ${
        canChat &&
        html`
          <a class="button quiet small" href=${link("inference", run.thread)}>
            <${Icon} name="chat" />
            Open the thread
          </a>
        `
      }
    </div>
    <div class="scroll" tabindex="0" role="region" aria-label="Timeline">
      <div class="column">
        <dl class="run-facts">
          ${fact("Run", html`<span class="name">${id}</span>`)}
          ${fact("Thread", html`<a class="name" href=${link("history", undefined, { thread: run.thread })}>${run.thread}</a>`)}
          ${fact("Started by", run.started_by && visible(run.started_by))}
          ${fact("Started", inFull(run.created_at))}
          ${fact("Took", run.ended_at && elapsed(run.created_at, run.ended_at))}
          ${fact("Model", run.model && visible(run.model))}
          ${fact("Usage", html`<${Usage} usage=${run.usage} />`)}
        </dl>
        <${Timeline} run=${run} />
        ${!run.ended_at && mayContinue(session.get().me, run) && html`<${StopWithNote} run=${run} />`}
        <${Allowances} thread=${run.thread} />
      </div>
    </div>
  `;
}
