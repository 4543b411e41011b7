// One thread, or the start of a new one.

import { erasure } from "../card/erased.js";
import { at } from "../data/api.js";
import { useEvents } from "../data/live.js";
import { useList } from "../data/loading.js";
import { mayContinue, session } from "../data/session.js";
import { Timeline } from "../timeline/timeline.js";
import { html, useLayoutEffect, useRef } from "../ui/preact.js";
import { go } from "../ui/route.js";
import { Empty, Pending } from "../ui/states.js";
import { Usage } from "../ui/usage.js";
import { prose, visible } from "../values/visible.js";
import { Composer, useUnsent } from "./composer.js";

const NOTHING_SPENT = { tokens: 0, usd: 0 };

function Head({ name, agent, thread, model = agent?.model, back }) {
  const offline = agent?.offline && model === agent.model;
  return html`
    <div class="detail-head">
      ${back}
      <h2>${visible(name)}</h2>
      <div class="detail-title">
        ${model && html`<span class="badge plain name ${offline ? "when-wide" : ""}">${visible(model)}</span>`}
        ${offline && html`<span class="badge wait">Offline model: rules, not an LLM</span>`}
        <${Owner} thread=${thread} />
      </div>
      <${Usage} usage=${thread?.usage ?? NOTHING_SPENT} budget=${agent?.budget} topUp=${thread?.top_up} />
    </div>
  `;
}

/** Keeps the end in view as it grows, until the person scrolls up to read. */
function FollowingEnd({ children }) {
  const scroller = useRef(null);
  useLayoutEffect(() => {
    const element = scroller.current;
    let height = 0;
    const observer = new ResizeObserver(() => {
      const wasAtEnd = element.scrollTop + element.clientHeight > height - 80;
      const editing = element.contains(document.activeElement.closest("form"));
      if (wasAtEnd && !editing) element.scrollTop = element.scrollHeight;
      height = element.scrollHeight;
    });
    observer.observe(element.firstElementChild);
    return () => observer.disconnect();
  }, []);
  return html`
    <div class="scroll" ref=${scroller} tabindex="0" role="region" aria-label="Conversation">
      <div class="column">${children}</div>
    </div>
  `;
}

/** `picker` changes the agent at phone width, where the list that has one is out of sight. */
export function NewChat({ agent, picker, back }) {
  const [, change] = useUnsent(agent);
  function pick(text) {
    change({ text });
    /** @type {HTMLElement} */ (document.querySelector(".composer textarea")).focus();
  }
  const names = [...agent.workers, ...agent.tools].map((each) => each.name);
  return html`
    <${Head} name=${agent.name} ...${{ agent, back }} />
    <div class="scroll welcome">
      <div class="column">
        <p class="eyebrow">${agent.template ? `${agent.template} template` : "own graph"}</p>
        <p class="welcome-title when-wide">${visible(agent.name)}</p>
        <div class="when-narrow">${picker}</div>
        <p>${prose(agent.description)}</p>
        <ul class="chips" aria-label="Tools and workers">
          ${names.slice(0, 12).map((name) => html`<li class="badge plain name">${visible(name)}</li>`)}
          ${names.length > 12 && html`<li class="hint">and ${names.length - 12} more</li>`}
        </ul>
        ${
          agent.examples.length > 0 &&
          html`
            <div class="examples" role="group" aria-label="Examples">
              ${agent.examples.map(
                (text) =>
                  html`<button type="button" class="button" onClick=${() => pick(text)}>${prose(text)}</button>`,
              )}
            </div>
          `
        }
      </div>
    </div>
    <${Composer} agent=${agent} onChanged=${(run) => go("inference", run.thread)} />
  `;
}

/** Why this person cannot write in the thread, or null if they can. */
function whyClosed(agent, thread) {
  if (!mayContinue(session.get().me, thread))
    return "This is someone else's thread. You may read it, but not write in it.";
  return agent ? null : "This server does not have this agent, so the thread cannot be continued here.";
}

/** Names whoever started a thread, unless that is the reader. */
export function Owner({ thread }) {
  const name = thread?.started_by;
  return name && name !== session.get().me.name
    ? html`<span class="gist">Started by ${visible(name)}</span>`
    : null;
}

/** `record` is the thread's. Give it `key=${id}`. */
export function Chat({ id, record, agents, back }) {
  const runs = useList(at("runs"), { thread: id, limit: 10 });
  useEvents((event) => {
    if (event.thread !== id || event.type === "text") return;
    record.reload();
    if (event.type !== "message") runs.reload(); // its switches may have been changed elsewhere
  });

  const thread = record.data;
  if (!thread || !runs.items)
    return html`
      <div class="detail-head">${back}</div>
      <${Pending} of=${thread ? runs : record} />
    `;
  const agent = agents.find((each) => each.name === thread.agent);
  const [lastRun] = runs.items;
  const head = html`
    <${Head} name=${thread.agent} model=${lastRun?.model ?? undefined} ...${{ agent, thread, back }} />
  `;
  if (thread.forgotten)
    return html`
      ${head}
      <${Empty} icon="ban" title="This thread was forgotten">${erasure(thread)}<//>
    `;

  const closed = whyClosed(agent, thread);
  return html`
    ${head}
    <${FollowingEnd}>
      ${
        runs.more &&
        html`
          <button type="button" class="button quiet more" onClick=${runs.more}>Show earlier messages</button>
        `
      }
      ${runs.items
        .toReversed()
        .map(
          (run) =>
            html`<${Timeline} key=${run.id} run=${run} owner=${thread.started_by} resumable=${run === lastRun} />`,
        )}
    <//>
    ${
      closed
        ? html`<p class="composer hint">${closed}</p>`
        : html`<${Composer} thread=${id} onChanged=${runs.reload} ...${{ agent, lastRun }} />`
    }
  `;
}
