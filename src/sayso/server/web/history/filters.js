// History's filters. They live in the address, under the names that the API has for them.

import { at } from "../data/api.js";
import { useRecord } from "../data/loading.js";
import { html, useEffect, useLayoutEffect, useState } from "../ui/preact.js";
import { go, link, route } from "../ui/route.js";
import { Filter } from "../ui/split.js";
import { capital } from "../ui/words.js";
import { plain } from "../values/visible.js";

const NAMES = ["search", "agent", "status", "decision", "decided_by", "tool", "since", "until", "thread"];
const STATUSES = ["queued", "running", "paused", "done", "aborted", "failed"];
const DECISIONS = {
  approve: "Approved",
  edit: "Edited",
  reject: "Rejected",
  respond: "Answered",
  retry: "Retried",
  abort: "Aborted",
};
const TYPING_MS = 300;

/** The filters that the address sets. */
export const filtersIn = (query) =>
  Object.fromEntries(NAMES.filter((name) => query[name]?.trim()).map((name) => [name, query[name]]));

/** The filters as the API takes them. A day in the address is one of the reader's own time zone. */
export const forApi = (filters) => ({
  ...filters,
  since: midnight(filters.since, 0),
  until: midnight(filters.until, 1),
});

function midnight(day, daysLater) {
  const start = new Date(`${day}T00:00`);
  start.setDate(start.getDate() + daysLater);
  return start.toJSON() ?? day;
}

/** Back undoes a change. Further typing in one field counts as the same change. */
function change(name, value, { typed = false } = {}) {
  const filters = filtersIn(route.get().query);
  if (value === (filters[name] ?? "")) return;
  const replace = typed && Boolean(filters[name] && value);
  go("history", undefined, { query: { ...filters, [name]: value }, replace });
}

/** A field whose value goes into the address once the typing rests. */
function Typed({ name, filters, ...rest }) {
  const settled = filters[name] ?? "";
  const [typed, setTyped] = useState(settled);
  useLayoutEffect(() => setTyped(settled), [settled]);
  useEffect(() => {
    const timer = typed !== settled && setTimeout(() => change(name, typed, { typed: true }), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  return html`<input value=${typed} maxlength="200" onInput=${(event) => setTyped(event.target.value)} ...${rest} />`;
}

const toolsOf = (agent) => [
  ...agent.tools.map((tool) => tool.name),
  ...agent.workers.flatMap((worker) => [worker.name, ...toolsOf(worker)]),
];

/** `agents` are those that the server has today. The ledger also names those that have been removed. */
export function Filters({ filters, agents }) {
  const recorded = useRecord(at("runs", "agents")).data?.items ?? [];
  const names = new Set([...agents.map((agent) => agent.name), ...recorded, filters.agent]);
  const choice = (name, all, options) => html`
    <${Filter}
      label=${capital(name)}
      ...${{ all, options }}
      value=${filters[name] ?? ""}
      onChange=${(value) => change(name, value)}
    />
  `;
  const day = (label, name) => html`
    <label>
      <span class="hint">${label}</span>
      <${Typed} name=${name} filters=${filters} type="date" max="9999-12-31" />
    </label>
  `;
  return html`
    <${Typed} name="search" filters=${filters} type="search" aria-label="Search" placeholder="Search for whole words" />
    <div class="filter-grid">
      ${choice(
        "agent",
        "All agents",
        [...names]
          .filter(Boolean)
          .sort()
          .map((name) => [name, plain(name)]),
      )}
      ${choice(
        "status",
        "Any status",
        STATUSES.map((each) => [each, capital(each)]),
      )}
      ${choice("decision", "Any decision", Object.entries(DECISIONS))}
      <${Typed} name="decided_by" filters=${filters} aria-label="Decided by" placeholder="Decided by" />
      <${Typed} name="tool" filters=${filters} aria-label="Tool" placeholder="Tool" list="tools" />
      <${Typed} name="thread" filters=${filters} aria-label="Thread" placeholder="Thread's id" />
      ${day("Since", "since")} ${day("Until", "until")}
    </div>
    ${Object.keys(filters).length > 0 && html`<a class="button quiet small" href=${link("history")}>Clear the filters</a>`}
    <datalist id="tools">
      ${[...new Set(agents.flatMap(toolsOf))].sort().map((name) => html`<option key=${name} value=${name} />`)}
    </datalist>
  `;
}
