// What a run pauses at. `toggles` is `{on, only, plan}`, where `only` narrows `on` to some names.

import { Icon } from "../ui/icon.js";
import { html, useLayoutEffect, useRef } from "../ui/preact.js";
import { brief, visible } from "../values/visible.js";

/** The toggles that a run has; with no run, all off. */
export function togglesOf(run) {
  const only = Array.isArray(run?.interrupt) ? run.interrupt : [];
  return { on: Boolean(run?.interrupt), only, plan: Boolean(run?.review_plan) };
}

export function asRequest({ on, only, plan }) {
  return { interrupt: on && (only.length ? only : true), review_plan: plan };
}

const reachable = (agent) => [
  ...agent.tools,
  ...agent.workers.flatMap((worker) => [worker, ...reachable(worker)]),
];

function Switch({ checked, onChange, children }) {
  return html`
    <label class="check toggle">
      <input type="checkbox" role="switch" checked=${checked} onChange=${() => onChange(!checked)} />
      ${children}
    </label>
  `;
}

function Checklist({ agent, only, onChange, everything }) {
  const menu = useRef(null);
  useLayoutEffect(() => {
    const dismiss = (event) => {
      if (event.key ? event.key === "Escape" : !menu.current.contains(event.target))
        menu.current.open = false;
    };
    const watching = new AbortController();
    for (const type of ["pointerdown", "keydown", "focusin"])
      addEventListener(type, dismiss, { signal: watching.signal });
    return () => watching.abort();
  }, []);

  // A run that was started elsewhere may have globs, which are no tool's name.
  const described = new Map(reachable(agent).map((each) => [each.name, each.description]));
  const names = [...new Set([...described.keys(), ...only])];
  const flip = (name) =>
    onChange(only.includes(name) ? only.filter((each) => each !== name) : [...only, name]);
  const entry = (name) => html`
    <label class="check">
      <input type="checkbox" checked=${only.includes(name)} onChange=${() => flip(name)} />
      <span class="name">${visible(name)}</span> <span class="hint">${brief(described.get(name) ?? "")}</span>
    </label>
  `;
  const chosen = only.length > 2 ? `${only.length} selected` : only.join(", ");
  return html`
    <details class="checklist" ref=${menu}>
      <summary class="button quiet small">
        <span>${brief(chosen, 30) || everything}</span>
        <${Icon} name="chevron" />
      </summary>
      <div class="menu" role="group" aria-label="Pause only these">
        <p class="hint">Tick some to pause only those, at any depth.</p>
        ${names.map(entry)}
      </div>
    </details>
  `;
}

export function Toggles({ agent, toggles, onChange }) {
  const change = (name) => (value) => onChange({ ...toggles, [name]: value });
  const meta = ["meta", "planner-meta"].includes(agent.template);
  const everything = meta ? "All workers" : "All tools";
  const checklist = { agent, everything, only: toggles.only, onChange: change("only") };
  return html`
    <div class="toggles">
      <div class="interrupt">
        <${Switch} checked=${toggles.on} onChange=${change("on")}>${meta ? "Agent" : "Tool"} Interrupt<//>
        ${toggles.on && html`<${Checklist} ...${checklist} />`}
      </div>
      ${agent.plans && html`<${Switch} checked=${toggles.plan} onChange=${change("plan")}>Plan review<//>`}
    </div>
  `;
}
