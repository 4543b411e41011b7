// What a card says about a caller that runs the call itself: whether it still waits, and which calls share its thread.

import { Icon } from "../ui/icon.js";
import { html } from "../ui/preact.js";
import { Clock, duration, useSecondsTo } from "../ui/time.js";
import { visible } from "../values/visible.js";

/** How far an allowance that is given on this pause reaches, as the end of a sentence. */
export function reach({ call: { external }, started_by }) {
  if (external?.thread_name) return ["in the thread “", visible(external.thread_name), "”"];
  if (!external?.idle) return "in this thread";
  const caller = visible(started_by ?? "this caller");
  return [
    "in all calls of ",
    caller,
    ` that name no thread, until it has been idle for ${duration(external.idle)}`,
  ];
}

/** Whether later calls can come into the call's thread, so that an allowance would reach any. */
export const sharesThread = ({ external }) => !external || Boolean(external.thread_name || external.idle);

function Waiting({ call: { external, deadline, status } }) {
  const left = useSecondsTo(external.waits_until, 1_000);
  const hasStopped = left <= 0;
  const by = deadline
    ? html`by <${Clock} at=${deadline} />`
    : `within ${duration(external.collect_within)} of an approval`;
  let words = html`Its caller runs it, and has to take it up ${by}.`;
  if (hasStopped)
    words = html`<b>The client has stopped waiting.</b> Nothing runs unless it calls again ${by}.`;
  else if (external.waits_until && status !== "approved")
    words = html`The client waits until <${Clock} at=${external.waits_until} />. After that it has to call again, ${by}.`;
  return html`
    <div class="callout caller ${hasStopped ? "wait" : ""}" role="status">
      <${Icon} name="clock" />
      <p>${words}</p>
    </div>
  `;
}

/** What the caller of an external call still has to do, if anything. */
export function Caller({ call }) {
  return call.external && !call.ended_at && call.status !== "running" && html`<${Waiting} call=${call} />`;
}
