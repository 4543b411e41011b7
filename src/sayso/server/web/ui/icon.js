import { html } from "./preact.js";

const RING = "M8 14.25a6.25 6.25 0 1 0 0-12.5 6.25 6.25 0 0 0 0 12.5z";

const PATHS = {
  alert: "M8 6.2v2.8M8 11.3v.1M8 2 14.5 13.5h-13z",
  back: "M10 3 5 8l5 5",
  ban: `${RING}M3.6 3.6l8.8 8.8`,
  chart: "M3.5 13.5v-5M8 13.5v-11M12.5 13.5v-8",
  chat: "M2 13.5V5.5a3 3 0 0 1 3-3h6a3 3 0 0 1 3 3v3a3 3 0 0 1-3 3H4.5z",
  check: "m3 8.5 3.3 3.3L13 4.5",
  chevron: "m4.5 6.5 3.5 3.5 3.5-3.5",
  clock: `${RING}M8 4.8V8l2.2 1.4`,
  code: "M5.5 4.5 2 8l3.5 3.5M10.5 4.5 14 8l-3.5 3.5",
  copy: "M5.5 5.5h8v8h-8zM10.5 3v-.5h-8v8H3",
  cross: "m4 4 8 8M12 4l-8 8",
  down: "M8 3v10M4 9l4 4 4-4",
  download: "M8 2.5v7.5M5 7.3l3 3 3-3M3 13.2h10",
  edit: "m2.5 13.5.7-3.2 7.6-7.6a1.5 1.5 0 0 1 2.5 2.5l-7.6 7.6z",
  hold: `${RING}M6.5 5.8v4.4M9.5 5.8v4.4`,
  inbox: "M2 9l1.8-6h8.4L14 9v4H2zM2 9h3.5l1 1.7h3l1-1.7H14",
  keys: "M1.5 4h13v8h-13zM4.5 6.7h.1M8 6.7h.1M11.4 6.7h.1M5.5 9.5h5",
  leave: "M6.5 2.5H3v11h3.5M10.5 5l3 3-3 3M13.5 8h-7",
  list: "M6 4h7.5M6 8h7.5M6 12h7.5M2.7 4h.1M2.7 8h.1M2.7 12h.1",
  moon: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7z",
  pause: "M5.8 3.5v9M10.2 3.5v9",
  people:
    "M6 7.5a2.3 2.3 0 1 0 0-4.6 2.3 2.3 0 0 0 0 4.6zM1.8 13.2a4.2 3.5 0 0 1 8.4 0M10.7 3.2a2.3 2.3 0 0 1 0 4M12.2 10.2a3.5 3.5 0 0 1 2 3",
  plus: "M8 3v10M3 8h10",
  reply: "M6 3.5 2.5 7 6 10.5M2.5 7H10a3.5 3.5 0 0 1 3.5 3.5v2",
  retry: "M13.3 8a5.3 5.3 0 1 1-1.8-4M12.2 1.5v3h-3",
  spinner: "M8 2.5A5.5 5.5 0 1 1 2.5 8",
  stop: "M4 4h8v8H4z",
  sun: "M8 10.7a2.7 2.7 0 1 0 0-5.4 2.7 2.7 0 0 0 0 5.4zM8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7",
  up: "M8 13V3M4 7l4-4 4 4",
};

export function Icon({ name }) {
  return html`
    <svg class="icon ${name}-icon" viewBox="0 0 16 16" aria-hidden="true"><path d=${PATHS[name]} /></svg>
  `;
}

/** A button that shows only an icon. `label` is its name and its tooltip. */
export function IconButton({ icon, label, ...rest }) {
  return html`
    <button type="button" class="button quiet square" aria-label=${label} title=${label} ...${rest}>
      <${Icon} name=${icon} />
    </button>
  `;
}
