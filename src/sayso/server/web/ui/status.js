import { Icon } from "./icon.js";
import { html } from "./preact.js";
import { capital } from "./words.js";

/** The tone and icon of each status of a run or a call, and its words if they are not its name. */
const LOOKS = {
  queued: ["plain", "clock"],
  approved: ["plain", "clock"],
  running: ["info", "spinner"],
  waiting: ["wait", "pause"],
  paused: ["wait", "pause"],
  unknown: ["wait", "alert"],
  done: ["good", "check"],
  uncollected: ["wait", "clock", "waiting for its caller"],
  released: ["info", "leave", "released to its caller"],
  answered: ["info", "reply"],
  confirmed: ["good", "check", "confirmed as done"],
  error: ["bad", "alert"],
  failed: ["bad", "alert"],
  rejected: ["bad", "cross"],
  denied: ["bad", "ban"],
  expired: ["plain", "clock"],
  cancelled: ["plain", "stop"],
  aborted: ["plain", "stop"],
};

export const statusWords = (status) => LOOKS[status][2] ?? status;

export function Status({ status }) {
  const [tone, icon] = LOOKS[status];
  return html`
    <span class="badge ${tone}">
      <${Icon} name=${icon} />
      ${capital(statusWords(status))}
    </span>
  `;
}

export function StatusMark({ status }) {
  const [tone, icon] = LOOKS[status];
  return html`<span class="mark ${tone}" role="img" aria-label=${statusWords(status)}><${Icon} name=${icon} /></span>`;
}
