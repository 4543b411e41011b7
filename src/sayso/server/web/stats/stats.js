// The Stats page: how many pauses there were, how they were decided, and how long that took.

import { at, get } from "../data/api.js";
import { useLoaded } from "../data/loading.js";
import { store } from "../data/store.js";
import { html } from "../ui/preact.js";
import { Filter } from "../ui/split.js";
import { Empty, Pending } from "../ui/states.js";
import { figure } from "../ui/words.js";
import { plain } from "../values/visible.js";
import { Breakdown, Days, Legend, share, time } from "./plots.js";

const PERIODS = [1, 7, 30, 90].map((days) => [
  String(days),
  days === 1 ? "Last 24 hours" : `Last ${days} days`,
]);

const filters = store({ agent: "", days: "30" });

function Figures({ stats }) {
  const { total } = stats;
  if (!total.pauses)
    return html`<${Empty} icon="chart" title="No pauses">None that you may see falls in this period.<//>`;
  const totals = {
    Pauses: figure(total.pauses),
    Approved: share(total, "approved"),
    Edited: share(total, "edited"),
    Rejected: share(total, "rejected"),
    "Median time to decide": time(total.median_seconds),
  };
  const breakdown = (by) =>
    stats[`by_${by}`].length > 0 &&
    html`<section aria-label="By ${by}"><h2>By ${by}</h2><${Breakdown} rows=${stats[`by_${by}`]} /></section>`;
  return html`
    <dl class="totals">
      ${Object.entries(totals).map(([label, value]) => html`<div><dt class="hint">${label}</dt><dd>${value}</dd></div>`)}
    </dl>
    <section aria-label="By day"><h2>By day</h2><${Days} rows=${stats.by_day} /><${Legend} /></section>
    ${["tool", "rule", "reviewer"].map(breakdown)}
    <p class="hint">A share is of the pauses that someone decided. The figures cover the threads that you may see.</p>
  `;
}

export function Stats({ agents }) {
  const current = filters.use();
  const { agent, days } = current;
  const stats = useLoaded(current, () =>
    get(at("stats"), {
      agent,
      since: days && new Date(Date.now() - Number(days) * 86_400_000).toISOString(),
    }),
  );
  const set = (name) => (value) => filters.set({ ...current, [name]: value });
  const names = (agents.data?.items ?? []).map(({ name }) => [name, plain(name)]);
  return html`
    <main class="scroll stats" tabindex="0">
      <div class="column">
        <div class="stats-head">
          <h1 class="side-title">Stats</h1>
          <${Filter} label="Agent" all="All agents" options=${names} value=${agent} onChange=${set("agent")} />
          <${Filter} label="Period" all="All time" options=${PERIODS} value=${days} onChange=${set("days")} />
        </div>
        ${stats.data ? html`<${Figures} stats=${stats.data} />` : html`<${Pending} of=${stats} />`}
      </div>
    </main>
  `;
}
