// Revealing the values behind a pause's masks, and the record of who has done so.

import { at, request } from "../data/api.js";
import { parse } from "../data/json.js";
import { useAction } from "../data/loading.js";
import { isOpen } from "../data/pauses.js";
import { html, useState } from "../ui/preact.js";
import { Problem } from "../ui/states.js";
import { inFull } from "../ui/time.js";
import { visible } from "../values/visible.js";
import { Part } from "./part.js";

/** The real values are kept only by the card that asked for them, and only while its pause is open. */
export function useReveal(pause) {
  const [real, setReal] = useState(null);
  const action = useAction(async () => {
    const response = await request(at("pauses", pause.id, "reveal"), { method: "POST" });
    setReal(parse(await response.text()));
  });
  return { ...action, real: isOpen(pause) ? real : null, hide: () => setReal(null) };
}

/** The pause as it is now and its background, with the revealed values in place of their masks. */
export function withValues(pause, background, real) {
  if (!real) return { pause, background };
  const { shown, facts, reasons, request, evidence } = real;
  const { args, proposed, said } = real.call;
  return {
    pause: { ...pause, shown, facts, reasons, request, call: { ...pause.call, args, proposed, said } },
    background: { ...background, evidence },
  };
}

export function Secrets({ pause, reveal, mayReveal }) {
  const [known, fresh] = [pause.reveals ?? [], reveal.real?.reveals ?? []];
  const reveals = fresh.length > known.length ? fresh : known;
  const offered = pause.masked && mayReveal;
  if (!offered && !reveals.length) return null;
  const toggle = () => (reveal.real ? reveal.hide() : reveal.run());
  return html`
    <div class="receipt secrets">
      <${Part} label="Secrets">
        ${reveals.map((each) => html`<p>${visible(each.by)} revealed the masked values on ${inFull(each.at)}.</p>`)}
        ${
          offered &&
          html`
            <p>
              <button type="button" class="button small" aria-busy=${reveal.busy} onClick=${toggle}>
                ${reveal.real ? "Hide" : "Reveal"}
              </button>
              ${!reveal.real && html` <span class="hint">Some values are masked. Revealing them goes on record.</span>`}
            </p>
            <${Problem} error=${reveal.error} />
          `
        }
      <//>
    </div>
  `;
}
