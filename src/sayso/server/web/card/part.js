import { html } from "../ui/preact.js";

/** A labelled section of a card. A `wide` one has its label above it, and not beside it. */
export function Part({ label, wide = false, children }) {
  return html`
    <div class="part ${wide ? "wide" : ""}">
      <h3>${label}</h3>
      <div>${children}</div>
    </div>
  `;
}
