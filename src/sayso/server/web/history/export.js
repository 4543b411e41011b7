// The buttons that save the record as a file, and the notice that tells of an export that failed.

import { at, download } from "../data/api.js";
import { useAction } from "../data/loading.js";
import { store } from "../data/store.js";
import { Icon } from "../ui/icon.js";
import { html, useState } from "../ui/preact.js";
import { Notice } from "../ui/states.js";
import { visible } from "../values/visible.js";

const FORMATS = { jsonl: "JSON Lines", csv: "CSV", xlsx: "XLSX" };

/** A long export goes on while the person opens another page, so its failure is kept outside the buttons. */
const failure = store(null);

/** Saves the runs that `query` selects, or their calls. `what` is how the buttons' labels refer to those runs. */
export function Export({ query, what, name }) {
  const [of, setOf] = useState("calls");
  const saving = useAction(async (format) => {
    const file = `${name}-${of}.${format}`;
    failure.set(null);
    await download(at("export"), { ...query, of, format }, file).catch((error) =>
      failure.set(`The export failed, so ${file} was not saved. ${error.message}`),
    );
  });
  const button = ([format, label]) => html`
    <button
      type="button"
      class="button quiet small"
      aria-label="Export ${what} as ${label}"
      aria-busy=${saving.busy}
      onClick=${() => saving.run(format)}
    >
      ${label}
    </button>
  `;
  return html`
    <div class="export">
      <${Icon} name="download" />
      <select aria-label="Rows in the export of ${what}" value=${of} onChange=${(event) => setOf(event.target.value)}>
        <option value="calls">Calls</option>
        <option value="runs">Runs</option>
      </select>
      ${Object.entries(FORMATS).map(button)}
    </div>
  `;
}

export function FailedExport() {
  const message = failure.use();
  return message && html`<${Notice} onDismiss=${() => failure.set(null)}>${visible(message)}<//>`;
}
