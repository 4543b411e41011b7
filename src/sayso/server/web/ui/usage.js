import { Gauge } from "./gauge.js";
import { html } from "./preact.js";
import { count } from "./words.js";

/** Tokens and dollars, against a thread's `budget` with its `topUp`. A figure that is not whole says so. */
export function Usage({ usage, budget, topUp }) {
  const limit = (unit) =>
    budget?.[unit] === undefined || budget[unit] === null ? null : budget[unit] + (topUp?.[unit] ?? 0);
  const note = (text) => html`<span class="hint"> ${text}</span>`;
  const tokensNote = usage.uncounted
    ? note(`+ ${usage.uncounted} uncounted`)
    : usage.estimated && note("est.");
  const usdNote =
    usage.unpriced > 0 && note(`+ ${count(usage.unpriced, "unpriced reply", "unpriced replies")}`);
  return html`
    <div class="gauges" role="group" aria-label="Usage">
      <${Gauge} unit="tokens" spent=${usage.tokens} limit=${limit("tokens")} note=${tokensNote} />
      ${
        usage.unpriced > 0 && usage.unpriced === usage.replies
          ? html`<span class="gauge">Price unknown</span>`
          : html`<${Gauge} unit="usd" spent=${usage.usd} limit=${limit("usd")} note=${usdNote} />`
      }
    </div>
  `;
}
