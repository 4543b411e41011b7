// Who hears of a pause that has waited too long, and who may then decide it too.

import { Icon } from "../ui/icon.js";
import { html } from "../ui/preact.js";
import { Clock, duration } from "../ui/time.js";
import { listed } from "../ui/words.js";
import { visible } from "../values/visible.js";

export function Escalated({ pause }) {
  return pause.escalated.map(
    ({ after, tell, reviewers }) => html`
      <div class="callout wait">
        <${Icon} name="up" />
        <p>
          <b>Escalated after ${duration(after)}</b>${tell.length > 0 && visible(`, to ${listed(tell)}`)}.
          ${reviewers.length > 0 && visible(` Members of ${listed(reviewers, "disjunction")} may also decide.`)}
        </p>
      </div>
    `,
  );
}

export function NextEscalation({ pause: { escalates_at } }) {
  return escalates_at && html`<p class="hint">It escalates at <${Clock} at=${escalates_at} />.</p>`;
}
