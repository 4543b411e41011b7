import { spell } from "../data/json.js";
import { store } from "../data/store.js";
import { endTyping } from "../ui/keys.js";
import { html } from "../ui/preact.js";
import { Filter } from "../ui/split.js";
import { REASONS } from "../ui/words.js";
import { plain } from "../values/visible.js";

/** By the names that the API has for them. */
export const NO_FILTERS = { search: "", agent: "", reason: "", sort: "" };
export const filters = store(NO_FILTERS);

const ORDERS = Object.entries({ newest: "Newest first", deadline: "By deadline" });

const texts = new WeakMap();

function textOf(pause) {
  const { id, shown, call, request, started_by, facts, reasons } = pause;
  const parts = () => [
    id,
    shown.name,
    spell(shown.args),
    spell(facts),
    ...call.path,
    request,
    started_by,
    ...reasons.map((each) => each.message),
  ];
  if (!texts.has(pause)) texts.set(pause, parts().join("\n").toLowerCase());
  return texts.get(pause);
}

export function passes(pause, { search, agent, reason }) {
  return (
    (!agent || pause.call.path[0] === agent) &&
    (!reason || pause.reasons.some((each) => each.kind === reason)) &&
    (search.toLowerCase().match(/\S+/g) ?? []).every((word) => textOf(pause).includes(word))
  );
}

export function Order() {
  const current = filters.use();
  return html`
    <${Filter}
      label="Order"
      all="Oldest first"
      options=${ORDERS}
      value=${current.sort}
      onChange=${(sort) => filters.set({ ...current, sort })}
    />
  `;
}

/** `named` are the agents to offer. */
export function Filters({ named, search }) {
  const current = filters.use();
  const set = (name) => (value) => filters.set({ ...current, [name]: value });
  const agents = [...new Set([...named, current.agent])].filter(Boolean).sort();
  function leave(event) {
    if (!["Escape", "Enter"].includes(event.key) || event.isComposing) return;
    event.preventDefault();
    endTyping();
    (document.querySelector(".card") ?? event.target.closest(".side")).focus({ preventScroll: true });
  }
  return html`
    <input
      type="search"
      ref=${search}
      aria-label="Search"
      placeholder="Search"
      maxlength="200"
      value=${current.search}
      onInput=${(event) => set("search")(event.target.value)}
      onKeyDown=${leave}
    />
    <${Filter}
      label="Agent"
      all="All agents"
      options=${agents.map((name) => [name, plain(name)])}
      value=${current.agent}
      onChange=${set("agent")}
    />
    <${Filter}
      label="Reason"
      all="All reasons"
      options=${Object.entries(REASONS)}
      value=${current.reason}
      onChange=${set("reason")}
    />
  `;
}
