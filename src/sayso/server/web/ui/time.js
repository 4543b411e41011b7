import { html, useEffect, useState } from "./preact.js";

const MINUTE = 60;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

/** The seconds from now to `at`, kept current. */
export function useSecondsTo(at, everyMs) {
  const [, tick] = useState({});
  useEffect(() => {
    const timer = setInterval(() => tick({}), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return (Date.parse(at) - Date.now()) / 1000;
}

export function duration(seconds) {
  if (seconds < MINUTE) return `${Math.floor(seconds)} s`;
  if (seconds < HOUR) return `${Math.floor(seconds / MINUTE)} min`;
  return seconds < 2 * DAY ? `${Math.floor(seconds / HOUR)} h` : `${Math.floor(seconds / DAY)} days`;
}

export function elapsed(from, to) {
  const ms = Date.parse(to) - Date.parse(from);
  return ms < 1000 ? `${ms} ms` : duration(ms / 1000);
}

/** The date and the time, with the name of the reader's time zone. */
export const inFull = (at) => new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "long" });

function Time({ at, children, ...rest }) {
  return html`<time datetime=${at} title=${inFull(at)} ...${rest}>${children}</time>`;
}

export function Ago({ at }) {
  const past = -useSecondsTo(at, 20_000);
  return html`<${Time} at=${at}>${past < MINUTE ? "just now" : `${duration(past)} ago`}<//>`;
}

/** The time of day and its zone, with the date unless that is today. */
export function Clock({ at }) {
  const today = new Date(at).toDateString() === new Date().toDateString();
  return html`<${Time} at=${at}>${today ? new Date(at).toLocaleTimeString([], { timeStyle: "long" }) : inFull(at)}<//>`;
}

export function Deadline({ at }) {
  const left = useSecondsTo(at, 1_000);
  return html`
    <${Time} at=${at} class="badge ${left < 5 * MINUTE ? "bad" : "plain"}">
      ${left > 0 ? `Expires in ${duration(left)}` : "Expiring"}
    <//>
  `;
}
