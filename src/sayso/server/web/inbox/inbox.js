// The inbox: the list of pauses, beside the card of one.

import { Allowances } from "../card/allowances.js";
import { Card } from "../card/card.js";
import { drafts } from "../card/draft.js";
import { Path, Title } from "../card/question.js";
import { attempts } from "../card/sending.js";
import { ending } from "../card/votes.js";
import { useLoaded } from "../data/loading.js";
import { fetchPause, isOpen, pauses } from "../data/pauses.js";
import { gist } from "../timeline/call.js";
import { IconButton } from "../ui/icon.js";
import { hint, useKeys } from "../ui/keys.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../ui/preact.js";
import { go, link } from "../ui/route.js";
import { Back, isWide, Row, Rows, Split } from "../ui/split.js";
import { Empty, Pending } from "../ui/states.js";
import { Ago, Deadline } from "../ui/time.js";
import { REASONS } from "../ui/words.js";
import { brief, visible } from "../values/visible.js";
import { Filters, filters, NO_FILTERS, Order, passes } from "./filters.js";
import { KeyHelp } from "./help.js";
import { useListed } from "./listed.js";
import { RowTick, SelectionBar, selection, TOGETHER, toggle, toggleAll } from "./selection.js";
import { Together } from "./together.js";

const ROWS_AT_ONCE = 100;
const ROWS_IN_HAND = 10;

function PauseRow({ pause, selected, mine }) {
  const { call, shown, reasons } = pause;
  const open = isOpen(pause);
  const about = useMemo(() => brief(gist({ ...call, ...shown }) || pause.request), [pause]);
  const when =
    open && pause.expires_at
      ? html`<${Deadline} at=${pause.expires_at} />`
      : html`<span class="hint"><${Ago} at=${pause.created_at} /></span>`;
  const votes = pause.approvals > 1 ? ` · ${pause.decisions.length} of ${pause.approvals}` : "";
  const why = pause.escalated.length ? "Escalated" : REASONS[reasons[0].kind];
  const state = !open ? visible(ending(pause)) : mine || why + votes;
  return html`
    <${Row} href=${link("inbox", pause.id)} selected=${selected} faded=${!open} beside=${html`<${RowTick} pause=${pause} />`}>
      <span class="row-line">
        <span class="row-title"><${Title} kind=${call.kind} name=${shown.name} /></span>
        ${when}
      </span>
      <span class="row-line"><span class="gist ${call.kind}">${about}</span></span>
      <span class="row-line hint">
        <span class="gist"><${Path} path=${call.path} /></span>
        <span class="row-state">${state}</span>
      </span>
    <//>
  `;
}

function Onward({ newer, next, onNext }) {
  const toNewer = html`
    <a class="button primary" href=${link("inbox", newer?.id)}>Open the pause that took its place</a>
  `;
  const toNext = html`
    <button type="button" class="button" onClick=${onNext}>Next waiting <kbd aria-hidden="true">J</kbd></button>
  `;
  return html`<div class="onward">${newer && toNewer}${next && next !== newer && toNext}</div>`;
}

function Selected({ id, next, onNext }) {
  const fetched = useLoaded(id, async () => {
    const known = pauses.get().byId.get(id);
    return known && isOpen(known) ? known : fetchPause(id); // a closed one may have been erased since
  });
  const { byId } = pauses.use();
  const pause = byId.get(id) ?? fetched.data;
  const newer = [...byId.values()].find((each) => each.supersedes === id);
  return html`
    <div class="detail-head">
      <${Back} href=${link("inbox")}>Inbox<//>
      <span class="detail-title hint">Pause <span class="name">${id.slice(0, 8)}</span></span>
      ${pause && html`<a class="button quiet small" href=${link("history", pause.run)}>View the run</a>`}
    </div>
    <div class="scroll" key=${id}>
      <div class="column">
        ${pause ? html`<${Card} key=${id} pause=${pause} withKeys />` : html`<${Pending} of=${fetched} />`}
        ${pause && !isOpen(pause) && html`<${Onward} ...${{ newer, next, onNext }} />`}
        ${pause && html`<${Allowances} thread=${pause.thread} />`}
      </div>
    </div>
  `;
}

export function Inbox({ id, agents }) {
  const { byId, over } = pauses.use();
  const open = [...byId.values()].filter(isOpen);
  const { items: matching, loaded, error, reload, more, sweep } = useListed(filters.use());
  const [most, setMost] = useState(ROWS_AT_ONCE);
  const drafted = drafts.use();
  const attempted = attempts.use();
  function ownState({ id }) {
    if (attempted.has(id)) return attempted.get(id).busy ? "Sending…" : "Not sent";
    return drafted.get(id)?.panel && "Draft";
  }
  const search = useRef(null);
  const help = useRef(null);
  const showHelp = () => help.current.showModal();

  const place = matching.findIndex((pause) => pause.id === id);
  const previous = matching.slice(0, Math.max(place, 0)).findLast(isOpen);
  const following = matching.slice(place + 1).find(isOpen);
  const next = following ?? (place >= 0 && isOpen(matching[place]) ? undefined : matching.find(isOpen));
  function select(pause) {
    if (!pause) return;
    go("inbox", pause.id, { replace: true });
    sweep();
    // Those that were decided have made room in the pages that are read.
    if (more && matching.length - place < ROWS_IN_HAND) reload();
  }
  const together = id === TOGETHER;
  const inList = {
    j: () => select(next),
    k: () => select(previous),
    x: () => byId.has(id) && toggle(byId.get(id)),
    "*": () => toggleAll(matching),
    b: () => (selection.get().length ? go("inbox", TOGETHER) : hint("Select some pauses first, with X.")),
  };
  useKeys({
    ...(together ? { b: () => go("inbox") } : inList),
    "/": () => search.current.focus(),
    "?": showHelp,
  });
  // A card that the filters take out of the list must not stay under the keys.
  function dropIfFiltered(current) {
    const selected = pauses.get().byId.get(id);
    if (selected && !passes(selected, current)) go("inbox", undefined, { replace: true });
  }
  useLayoutEffect(() => filters.watch(dropIfFiltered), [id]);
  useLayoutEffect(() => void (!id && isWide() && select(next)), [id, next?.id]);

  const shown = Math.max(most, place + 2);
  function showMore() {
    if (matching.length <= shown) more();
    setMost(shown + ROWS_AT_ONCE);
  }
  const list = {
    items: loaded && matching.slice(0, shown),
    more: (matching.length > shown || more) && showMore,
    error,
    reload,
  };
  const row = (pause) => html`
    <${PauseRow}
      key=${pause.id}
      pause=${pause}
      selected=${pause.id === id}
      mine=${ownState(pause)}
    />
  `;
  const allClear = html`
    <${Empty} icon="check" title="Nothing is waiting">A call that needs your say appears here at once.<//>
  `;
  const noMatch = html`
    <${Empty} title="No pause matches">
      <button type="button" class="button" onClick=${() => filters.set(NO_FILTERS)}>Clear filters</button>
    <//>
  `;
  const named = [
    ...open.map((pause) => pause.call.path[0]),
    ...(agents.data?.items ?? []).filter((agent) => over || agent.external).map((agent) => agent.name),
  ];
  const isClear = loaded && !over && !open.length;
  const tools = html`
    ${
      !matching.every(isOpen) &&
      html`<button type="button" class="button quiet small" onClick=${sweep}>Clear decided</button>`
    }
    <span class="when-wide"><${IconButton} icon="keys" label="Keyboard keys" onClick=${showHelp} /></span>
  `;

  return html`
    <${Split}
      title="Inbox"
      tools=${tools}
      filters=${html`<${Filters} named=${named} search=${search} /><${SelectionBar} listed=${matching}><${Order} /><//>`}
      list=${html`
        <${Rows}
          of=${list}
          label="Pauses"
          row=${row}
          empty=${isClear ? html`<div class="when-narrow">${allClear}</div>` : !more && noMatch}
        />
      `}
      showDetail=${Boolean(id)}
    >
      ${together ? html`<${Together} />` : id ? html`<${Selected} ...${{ id, next }} onNext=${() => select(next)} />` : isClear && allClear}
    <//>
    <${KeyHelp} dialog=${help} />
  `;
}
