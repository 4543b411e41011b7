// The Inference page: pick an agent, and chat with it.

import { at } from "../data/api.js";
import { useEvents } from "../data/live.js";
import { useList, useRecord } from "../data/loading.js";
import { isOpen, pauses } from "../data/pauses.js";
import { personal } from "../data/store.js";
import { Icon } from "../ui/icon.js";
import { html, useLayoutEffect } from "../ui/preact.js";
import { go, link } from "../ui/route.js";
import { Back, Row, Rows, Split } from "../ui/split.js";
import { Empty, Pending } from "../ui/states.js";
import { Status } from "../ui/status.js";
import { Ago } from "../ui/time.js";
import { brief, plain } from "../values/visible.js";
import { Chat, NewChat, Owner } from "./chat.js";

const picked = personal("agent", null);

/** In place of a thread's id, this shows the list at phone width. */
const LIST = "threads";

function Threads({ agent, selected }) {
  const threads = useList(at("threads"), { agent: agent.name, limit: 30 });
  useEvents((event) => {
    // A reviewer comes to see someone else's thread when it pauses.
    const mayBeNew = event.type === "pause" || (event.type === "run" && event.status === "queued");
    if (mayBeNew && !threads.items?.some(({ id }) => id === event.thread)) threads.reload();
  });
  const paused = new Set([...pauses.use().byId.values()].filter(isOpen).map((pause) => pause.thread));
  const row = ({ id, title, forgotten, created_at, started_by }) => html`
    <${Row} key=${id} href=${link("inference", id)} selected=${id === selected}>
      <span class="row-line"><span class="row-title">${forgotten ? "Forgotten" : brief(title)}</span></span>
      <span class="row-line hint">
        <${Ago} at=${created_at} />
        <${Owner} thread=${{ started_by }} />
        ${paused.has(id) && html`<${Status} status="paused" />`}
      </span>
    <//>
  `;
  return html`
    <${Rows}
      of=${threads}
      label="Threads"
      row=${row}
      empty=${html`<p class="hint aside">No threads with this agent yet.</p>`}
    />
  `;
}

export function Inference({ id, agents }) {
  const threadId = id === LIST ? undefined : id;
  const record = useRecord(threadId && at("threads", threadId));
  const thread = record.data;
  useLayoutEffect(() => void (thread && picked.set(thread.agent)), [thread?.id]);
  const name = picked.use();

  const all = agents.data?.items.filter((each) => !each.external);
  if (!all?.length) {
    const none = html`
      <${Empty} icon="chat" title="No agents">
        Add one that sayso runs itself under [agents] in sayso.toml, and start the server again.
      <//>
    `;
    return html`
      <main class="alone">
        <h1 class="unseen">Inference</h1>
        ${all ? none : html`<${Pending} of=${agents} />`}
      </main>
    `;
  }
  const agent = all.find((each) => each.name === name) ?? all[0];
  function pick(event) {
    picked.set(event.target.value);
    go("inference", id === LIST ? LIST : undefined);
  }
  const picker = (label) => html`
    <select aria-label=${label} value=${agent.name} onChange=${pick}>
      ${all.map((each) => html`<option value=${each.name}>${plain(each.name)}</option>`)}
    </select>
  `;
  const back = html`<${Back} href=${link("inference", LIST)}>Threads<//>`;

  return html`
    <${Split}
      title="Inference"
      tools=${html`
        <a class="button small" href=${link("inference")}>
          <${Icon} name="plus" />
          New thread
        </a>
      `}
      filters=${picker("Agent")}
      list=${html`<${Threads} agent=${agent} selected=${threadId} />`}
      showDetail=${id !== LIST}
    >
      ${
        threadId
          ? html`<${Chat} key=${threadId} id=${threadId} record=${record} agents=${all} back=${back} />`
          : html`<${NewChat} key=${agent.name} picker=${picker("Chat with")} ...${{ agent, back }} />`
      }
    <//>
  `;
}
