// What reviewers have allowed for the rest of a thread, with a way to withdraw each.

import { at, request } from "../data/api.js";
import { useEvents } from "../data/live.js";
import { useAction, useRecord } from "../data/loading.js";
import { may, mayContinue, session } from "../data/session.js";
import { store } from "../data/store.js";
import { html, useLayoutEffect } from "../ui/preact.js";
import { Problem } from "../ui/states.js";
import { plain, visible } from "../values/visible.js";
import { Path } from "./question.js";

const withdrawals = store(0);

/** Withdraws all that a tool was allowed in a thread, or one pattern of commands. There may be nothing to withdraw. */
export async function withdraw(thread, tool, command) {
  try {
    await request(at("threads", thread, "allowances"), { method: "DELETE", query: { tool, command } });
  } catch (error) {
    if (error.status !== 404) throw error;
  }
  withdrawals.set(withdrawals.get() + 1);
}

export function Allowances({ thread }) {
  const record = useRecord(at("threads", thread));
  useEvents((event) => event.thread === thread && ["pause", "run"].includes(event.type) && record.reload());
  useLayoutEffect(() => withdrawals.watch(record.reload), [record]);
  const withdrawing = useAction(withdraw);
  const { remembered = [], allowed_commands = [] } = record.data ?? {};
  const all = [...remembered.map((tool) => ({ tool })), ...allowed_commands];
  const { me } = session.get();
  const button = (tool, pattern) => html`
    <button
      type="button"
      class="button quiet small"
      aria-label="Withdraw ${plain(pattern ?? tool.at(-1))}"
      onClick=${() => withdrawing.run(thread, tool.at(-1), pattern)}
    >
      Withdraw
    </button>
  `;
  const row = ({ tool, pattern }) => html`
    <li key=${JSON.stringify([tool, pattern])}>
      <p>
        <span class="name"><${Path} path=${tool} /></span>${" "}
        ${pattern ? html`may run <code>${visible(pattern)}</code>` : "with any arguments"}
      </p>
      ${(may(me, "review") || mayContinue(me, record.data)) && button(tool, pattern)}
    </li>
  `;
  if (!all.length) return null;
  return html`
    <div class="allowances" role="group" aria-label="Allowances">
      <p class="hint">Allowed for the rest of this thread</p>
      <ul>${all.map(row)}</ul>
      <${Problem} error=${withdrawing.error} />
    </div>
  `;
}
