// Why a call paused, with the figures behind each reason.

import { spell, spellEntries } from "../data/json.js";
import { Gauge } from "../ui/gauge.js";
import { Icon } from "../ui/icon.js";
import { html } from "../ui/preact.js";
import { Changes } from "../values/changes.js";
import { brief, visible } from "../values/visible.js";

function Detail({ detail: { spent, limit, calls, before, after } }) {
  if (limit) {
    const units = ["tokens", "usd"].filter((unit) => limit[unit] !== null);
    return html`
      <div class="gauges">
        ${units.map((unit) => html`<${Gauge} unit=${unit} spent=${spent[unit]} limit=${limit[unit]} />`)}
      </div>
    `;
  }
  if (calls) {
    const line = ({ name, args, result }) =>
      html`<li>${brief(`${name}(${spellEntries(args)})`)} → ${brief(spell(result))}</li>`;
    return html`
      <ol class="loop">
        ${calls.map(line)}
      </ol>
    `;
  }
  return before ? html`<${Changes} ...${{ before, after }} />` : null;
}

export function Reasons({ reasons }) {
  const reason = ({ kind, message, detail }) => html`
    <li>
      <${Icon} name=${["error", "unknown_outcome"].includes(kind) ? "alert" : "hold"} />
      <p>${visible(message)}</p>
      <${Detail} detail=${detail} />
    </li>
  `;
  return html`
    <ul class="reasons" aria-label="Why it paused">
      ${reasons.map(reason)}
    </ul>
  `;
}
