// The History page: the runs that meet its filters, beside the one that is selected.

import { at } from "../data/api.js";
import { asText } from "../data/json.js";
import { useEvents } from "../data/live.js";
import { useList } from "../data/loading.js";
import { Icon } from "../ui/icon.js";
import { html, useLayoutEffect } from "../ui/preact.js";
import { go, link, route } from "../ui/route.js";
import { isWide, Row, Rows, Split } from "../ui/split.js";
import { Empty } from "../ui/states.js";
import { Status } from "../ui/status.js";
import { Ago } from "../ui/time.js";
import { brief, visible } from "../values/visible.js";
import { Export } from "./export.js";
import { Filters, filtersIn, forApi } from "./filters.js";
import { placeOf, usePlace } from "./place.js";
import { RunDetail } from "./run.js";

/** The tone, icon and word of the decisions that a row shows. */
const MARKS = { edit: ["info", "edit", "Edited"], reject: ["bad", "cross", "Rejected"] };

function RunRow({ run, ...rest }) {
  const mark = ([tone, icon, word]) =>
    html`<span class="badge ${tone}"><${Icon} name=${icon} />${word}</span>`;
  return html`
    <${Row} ...${rest}>
      <span class="row-line">
        <span class="row-title">${brief(asText(run.input ?? "Forgotten"))}</span>
        <${Status} status=${run.status} />
      </span>
      <span class="row-line hint">
        <span class="gist">${visible(run.agent)}</span>
        <span class="row-marks">${run.decision_types.map((kind) => MARKS[kind] && mark(MARKS[kind]))}</span>
        <${Ago} at=${run.created_at} />
      </span>
    <//>
  `;
}

export function History({ id, agents }) {
  const filters = filtersIn(route.get().query);
  const query = forApi(filters);
  const key = JSON.stringify(filters);
  const runs = useList(at("runs"), { ...query, limit: 50 }, placeOf(key).pages);
  useEvents((event) => ["run", "pause"].includes(event.type) && runs.reload());
  usePlace(key, runs, !id || isWide());
  const newest = runs.items?.[0]?.id;
  useLayoutEffect(
    () => void (!id && newest && isWide() && go("history", newest, { query: filters, replace: true })),
    [id, newest],
  );

  const known = agents.data?.items ?? [];
  const row = (run) =>
    html`<${RunRow} key=${run.id} run=${run} href=${link("history", run.id, filters)} selected=${run.id === id} />`;
  const filtered = Object.keys(filters).length > 0;
  const none = html`<${Empty} icon="list" title="No runs yet">Each run is kept here, with who decided what.<//>`;
  const noMatch = html`<${Empty} title="No run matches">Words and names have to be typed in full.<//>`;

  return html`
    <${Split}
      title="History"
      tools=${html`<${Export} query=${query} what="these runs" name="sayso-history" />`}
      filters=${html`<${Filters} filters=${filters} agents=${known} />`}
      list=${html`
        <${Rows}
          of=${runs}
          label="Runs"
          row=${row}
          empty=${filtered ? noMatch : html`<div class="when-narrow">${none}</div>`}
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
