// The History page: every run with its timeline, and exports.

import { Allowances } from "../card/allowances.js";
import { at, download } from "../data/api.js";
import { asText } from "../data/json.js";
import { useEvents } from "../data/live.js";
import { useAction, useList, useRecord } from "../data/loading.js";
import { may, session } from "../data/session.js";
import { store } from "../data/store.js";
import { Timeline } from "../timeline/timeline.js";
import { Icon } from "../ui/icon.js";
import { html, useLayoutEffect } from "../ui/preact.js";
import { go, link } from "../ui/route.js";
import { Back, Filter, isWide, Row, Rows, Split } from "../ui/split.js";
import { Empty, Pending, Problem } from "../ui/states.js";
import { Status } from "../ui/status.js";
import { Ago, elapsed, inFull } from "../ui/time.js";
import { Usage } from "../ui/usage.js";
import { capital } from "../ui/words.js";
import { brief, plain, visible } from "../values/visible.js";

const STATUSES = ["queued", "running", "paused", "done", "aborted", "failed"];
const FORMATS = { jsonl: "JSON Lines", csv: "CSV" };

const filters = store({ agent: "", status: "" });

/** Buttons that save the runs that `query` selects. */
function Export({ query, what, name }) {
  const saving = useAction((format) => download(at("export"), { ...query, format }, `${name}.${format}`));
  const button = ([format, label]) => html`
    <button
      type="button"
      class="button quiet small"
      aria-label="Export ${what} as ${label}"
      aria-busy=${saving.busy}
      onClick=${() => saving.run(format)}
    >
      <${Icon} name="download" />
      ${label}
    </button>
  `;
  return html`
    <div class="export">
      ${Object.entries(FORMATS).map(button)}
      <${Problem} error=${saving.error} />
    </div>
  `;
}

function RunDetail({ id, agents }) {
  const record = useRecord(at("runs", id));
  useEvents((event) => event.run === id && ["run", "message"].includes(event.type) && record.reload());
  const run = record.data;
  const back = html`<${Back} href=${link("history")}>History<//>`;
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
          ${fact("Started by", run.started_by && visible(run.started_by))}
          ${fact("Started", inFull(run.created_at))}
          ${fact("Took", run.ended_at && elapsed(run.created_at, run.ended_at))}
          ${fact("Model", run.model && visible(run.model))}
          ${fact("Usage", html`<${Usage} usage=${run.usage} />`)}
        </dl>
        <${Timeline} run=${run} />
        <${Allowances} thread=${run.thread} />
      </div>
    </div>
  `;
}

export function History({ id, agents }) {
  const query = filters.use();
  const runs = useList(at("runs"), { ...query, limit: 50 });
  useEvents((event) => event.type === "run" && runs.reload());
  const newest = runs.items?.[0]?.id;
  useLayoutEffect(
    () => void (!id && newest && isWide() && go("history", newest, { replace: true })),
    [id, newest],
  );

  const known = agents.data?.items ?? [];
  const names = new Set([
    ...known.map((agent) => agent.name),
    ...(runs.items ?? []).map((run) => run.agent),
    query.agent,
  ]);
  const set = (name) => (value) => filters.set({ ...query, [name]: value });
  const row = (run) => html`
    <${Row} key=${run.id} href=${link("history", run.id)} selected=${run.id === id}>
      <span class="row-line">
        <span class="row-title">${brief(asText(run.input ?? "Forgotten"))}</span>
        <${Status} status=${run.status} />
      </span>
      <span class="row-line hint">
        <span class="gist">${visible(run.agent)}</span>
        <${Ago} at=${run.created_at} />
      </span>
    <//>
  `;
  const filtered = query.agent || query.status;
  const none = html`<${Empty} icon="list" title="No runs yet">Each run is kept here, with who decided what.<//>`;

  return html`
    <${Split}
      title="History"
      tools=${html`<${Export} query=${query} what="these runs" name="sayso-history" />`}
      filters=${html`
        <${Filter}
          label="Agent"
          all="All agents"
          options=${[...names].filter(Boolean).map((name) => [name, plain(name)])}
          value=${query.agent}
          onChange=${set("agent")}
        />
        <${Filter}
          label="Status"
          all="Any status"
          options=${STATUSES.map((each) => [each, capital(each)])}
          value=${query.status}
          onChange=${set("status")}
        />
      `}
      list=${html`
        <${Rows}
          of=${runs}
          label="Runs"
          row=${row}
          empty=${
            filtered
              ? html`<${Empty} title="No run matches" />`
              : html`<div class="when-narrow">${none}</div>`
          }
        />
      `}
      showDetail=${Boolean(id)}
    >
      ${
        id
          ? html`<${RunDetail} key=${id} id=${id} agents=${known} />`
          : runs.items?.length === 0 && !filtered && none
      }
    <//>
  `;
}
