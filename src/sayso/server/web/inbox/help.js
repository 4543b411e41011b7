import { IconButton } from "../ui/icon.js";
import { singleKeys } from "../ui/keys.js";
import { html } from "../ui/preact.js";

const KEYS = [
  ["J K", "Next and previous pause"],
  ["C", "Approve, and continue"],
  ["E", "Edit"],
  ["R", "Reject"],
  ["S", "Respond"],
  ["U", "Top up"],
  ["P", "Allow the command, or a pattern of it"],
  ["A", "Abort: stop the run"],
  ["X", "Select this pause"],
  ["*", "Select all, or none"],
  ["B", "Review the selected pauses, or go back"],
  ["/", "Search"],
  ["Ctrl Enter", "Send the open form"],
  ["Esc", "Cancel the open form"],
];

/** The list of keys. It must stand outside both halves of the page, since a phone hides one of them. */
export function KeyHelp({ dialog }) {
  const on = singleKeys.use() !== "off";
  const entry = ([keys, meaning]) => html`
    <div>
      <dt>${meaning}</dt>
      <dd>
        ${keys.split(" ").map((key) => html`<kbd>${key}</kbd>`)}
      </dd>
    </div>
  `;
  return html`
    <dialog ref=${dialog} aria-label="Keyboard keys" closedby="any">
      <div class="panel-head">
        <h2>Keyboard keys</h2>
        <${IconButton} icon="cross" label="Close" onClick=${() => dialog.current.close()} />
      </div>
      <dl class="keys">${KEYS.map(entry)}</dl>
      <label class="check">
        <input
          type="checkbox"
          role="switch"
          checked=${on}
          onChange=${() => singleKeys.set(on ? "off" : null)}
        />
        Use single keys
      </label>
    </dialog>
  `;
}
