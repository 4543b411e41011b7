// The plots of the Stats page. Each figure that a plot draws is also there as text.

import { html } from "../ui/preact.js";
import { duration } from "../ui/time.js";
import { capital, count, figure } from "../ui/words.js";
import { visible } from "../values/visible.js";

/** What a pause can have come to. Those that are none of these were cancelled or superseded. */
const ENDINGS = ["approved", "edited", "rejected", "answered", "expired", "open"];
const SHARES = ["approved", "edited", "rejected"];
const DAY_MS = 86_400_000;
const MOST_DAYS = 90;

export const share = (row, ending) =>
  row.decided ? `${Math.round((100 * row[ending]) / row.decided)}%` : "none";

export const time = (seconds) => (seconds === null ? "none" : seconds < 1 ? "<1 s" : duration(+seconds));

const percent = (part, whole) => `${whole ? (100 * part) / whole : 0}%`;

const spelt = (row) =>
  [
    count(row.pauses, "pause"),
    ...ENDINGS.filter((each) => row[each]).map((each) => `${figure(row[each])} ${each}`),
  ].join(", ");

/** One bar, as long as the row's pauses are a part of `most`. */
function Stack({ row, most, label = spelt(row) }) {
  const piece = (ending) =>
    html`<i class=${ending} style=${{ flexBasis: percent(row[ending], row.pauses) }} />`;
  return html`
    <div class="track" role="img" aria-label=${label} title=${label}>
      <div class="stack" style=${{ flexBasis: percent(row.pauses, most) }}>${ENDINGS.map(piece)}</div>
    </div>
  `;
}

export function Legend() {
  return html`
    <ul class="legend hint" aria-label="Colours">
      ${ENDINGS.map((ending) => html`<li><i class=${ending} />${capital(ending)}</li>`)}
      <li><i class="stack" />Stopped, cancelled or superseded</li>
    </ul>
  `;
}

/** A column for each of the latest days, also for those with no pause. */
export function Days({ rows }) {
  const byDay = new Map(rows.map((row) => [row.name, row]));
  const [first, last] = [rows[0], rows.at(-1)].map((row) => Date.parse(row.name));
  const length = Math.min(MOST_DAYS, Math.max(14, (last - first) / DAY_MS + 1));
  const days = Array.from({ length }, (_, index) =>
    new Date(last - (length - 1 - index) * DAY_MS).toISOString().slice(0, 10),
  );
  const most = Math.max(...days.map((day) => byDay.get(day)?.pauses ?? 0));
  const column = (day) =>
    byDay.has(day)
      ? html`<${Stack} row=${byDay.get(day)} most=${most} label="${day}: ${spelt(byDay.get(day))}" />`
      : html`<div class="track" />`;
  return html`
    <p class="hint">${count(most, "pause")}</p>
    <div class="days">${days.map(column)}</div>
    <p class="eyebrow"><span>${days[0]}</span><span>${days.at(-1)} (UTC)</span></p>
  `;
}

/** A bar for each row's pauses, and one for how long its decisions took. */
export function Breakdown({ rows }) {
  const most = Math.max(...rows.map((row) => row.pauses));
  const longest = Math.max(...rows.map((row) => row.p90_seconds ?? 0));
  const item = (row) => html`
    <li>
      <p class="breakdown-name"><bdi>${visible(row.name)}</bdi></p>
      <div>
        <${Stack} row=${row} most=${most} />
        <p class="hint">
          <b>${count(row.pauses, "pause")}</b>
          ${row.decided > 0 && SHARES.map((ending) => ` · ${share(row, ending)} ${ending}`)}
        </p>
      </div>
      ${
        row.median_seconds !== null &&
        html`
          <div>
            <div class="track">
              <i class="median" style=${{ flexBasis: percent(row.median_seconds, longest) }} />
              <i class="slow" style=${{ flexBasis: percent(row.p90_seconds - row.median_seconds, longest) }} />
            </div>
            <p class="hint">median ${time(row.median_seconds)} · 90% in ${time(row.p90_seconds)}</p>
          </div>
        `
      }
    </li>
  `;
  return html`<ul class="breakdown">${rows.map(item)}</ul>`;
}
