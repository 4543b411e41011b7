// The History page: every run with its timeline, and exports.

import { at } from "../data/api.js";
import { asText } from "../data/json.js";
import { useEvents } from "../data/live.js";
import { useList } from "../data/loading.js";
import { store } from "../data/store.js";
import { html, useLayoutEffect } from "../ui/preact.js";
import { go, link } from "../ui/route.js";
import { Filter, isWide, Row, Rows, Split } from "../ui/split.js";
import { Empty } from "../ui/states.js";
import { Status } from "../ui/status.js";
import { Ago } from "../ui/time.js";
import { capital } from "../ui/words.js";
import { brief, plain, visible } from "../values/visible.js";
import { Export } from "./export.js";
import { RunDetail } from "./run.js";

const STATUSES = ["queued", "running", "paused", "done", "aborted", "failed"];

const filters = store({ agent: "", status: "" });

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
