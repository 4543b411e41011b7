import { html } from "./preact.js";
import { dollars, figure } from "./words.js";

/** Tokens or dollars spent, against a limit if there is one. `note` follows the figure. */
export function Gauge({ unit, spent, limit = null, note }) {
  const amount = unit === "usd" ? dollars : figure;
  const share = +limit ? Math.min(1, spent / limit) : 1;
  const label = unit === "usd" ? "Dollar budget used" : "Token budget used";
  return html`
    <div class="gauge">
      <span>
        <b>${amount(spent)}</b>
        ${limit !== null && ` of ${amount(limit)}`}${unit === "tokens" && " tokens"}${note}
      </span>
      ${limit !== null && html`<progress class=${share >= 0.8 ? "high" : ""} aria-label=${label} value=${share} />`}
    </div>
  `;
}
