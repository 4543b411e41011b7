// The inbox. Nothing that others do moves a row: a new pause joins at the end, and a closed one fades in place.

import { Card } from "../card/card.js";
import { useDrafts } from "../card/draft.js";
import { Path, Title } from "../card/question.js";
import { ending } from "../card/votes.js";
import { useLoaded } from "../data/loading.js";
import { fetchPause, isOpen, pauses, reloadPauses } from "../data/pauses.js";
import { gist } from "../timeline/call.js";
import { useKeys } from "../ui/keys.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../ui/preact.js";
import { go, link } from "../ui/route.js";
import { Back, Row, Rows, Split, isWide } from "../ui/split.js";
import { Empty, Pending } from "../ui/states.js";
import { Ago, Deadline } from "../ui/time.js";
import { REASONS } from "../ui/words.js";
import { brief, visible } from "../values/visible.js";
import { Filters, NO_FILTERS, filters, passes } from "./filters.js";
import { KeyHelp } from "./help.js";

const ROWS_AT_ONCE = 100;

/** The pauses that have been open while this page was, in order of arrival, and a way to drop the closed. */
function useListed(byId, loaded) {
  const ids = useRef(new Set()).current;
  const [, redraw] = useState();
  const arrived = [...byId.values()].filter((pause) => loaded && isOpen(pause) && !ids.has(pause.id));
  arrived.sort((one, other) => Date.parse(one.created_at) - Date.parse(other.created_at));
  for (const pause of arrived) ids.add(pause.id);
  const listed = [...ids].flatMap((id) => byId.get(id) ?? []);
  function sweep() {
    for (const pause of listed) if (!isOpen(pause)) ids.delete(pause.id);
    redraw({});
  }
  return [listed, sweep];
}

function PauseRow({ pause, selected, drafted }) {
  const { call, shown, reasons } = pause;
  const open = isOpen(pause);
  const about = useMemo(() => brief(gist({ ...call, ...shown }) || pause.request), [pause]);
  const when =
    open && pause.expires_at
      ? html`<${Deadline} at=${pause.expires_at} />`
      : html`<span class="hint"><${Ago} at=${pause.created_at} /></span>`;
  const votes = pause.approvals > 1 ? ` · ${pause.decisions.length} of ${pause.approvals}` : "";
  const state = !open ? visible(ending(pause)) : drafted ? "Draft" : REASONS[reasons[0].kind] + votes;
  return html`
    <${Row} href=${link("inbox", pause.id)} selected=${selected} faded=${!open}>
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
  const fetched = useLoaded(id, () => fetchPause(id));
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
      </div>
    </div>
  `;
}

export function Inbox({ id }) {
  const { byId, loaded, error } = pauses.use();
  const [listed, sweep] = useListed(byId, loaded);
  const [most, setMost] = useState(ROWS_AT_ONCE);
  const drafts = useDrafts();
  const search = useRef();
  const current = filters.use();
  const matching = listed.filter((pause) => passes(pause, current));

  const place = matching.findIndex((pause) => pause.id === id);
  const previous = matching.slice(0, Math.max(place, 0)).findLast(isOpen);
  const following = matching.slice(place + 1).find(isOpen);
  const next = following ?? (place >= 0 && isOpen(matching[place]) ? undefined : matching.find(isOpen));
  function select(pause) {
    if (!pause) return;
    go("inbox", pause.id, { replace: true });
    sweep();
  }
  useKeys(
    { j: () => select(next), k: () => select(previous), "/": () => search.current.focus() },
    { repeating: ["j", "k"] },
  );
  useLayoutEffect(() => void (!id && isWide() && select(next)), [id, next?.id]);

  const shown = Math.max(most, place + 2);
  const list = {
    items: loaded && matching.slice(0, shown),
    more: matching.length > shown && (() => setMost(shown + ROWS_AT_ONCE)),
    error,
    reload: reloadPauses,
  };
  const row = (pause) => html`
    <${PauseRow}
      key=${pause.id}
      pause=${pause}
      selected=${pause.id === id}
      drafted=${drafts.get(pause.id)?.panel}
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
  const tools = html`
    ${
      !listed.every(isOpen) &&
      html`<button type="button" class="button quiet small" onClick=${sweep}>Clear decided</button>`
    }
    <${KeyHelp} />
  `;

  return html`
    <${Split}
      title="Inbox"
      tools=${tools}
      filters=${html`<${Filters} among=${listed} search=${search} />`}
      list=${html`
        <${Rows}
          of=${list}
          label="Pauses"
          row=${row}
          empty=${listed.length ? noMatch : html`<div class="when-narrow">${allClear}</div>`}
        />
      `}
      showDetail=${Boolean(id)}
    >
      ${
        id
          ? html`<${Selected} ...${{ id, next }} onNext=${() => select(next)} />`
          : loaded && !listed.some(isOpen) && allClear
      }
    <//>
  `;
}
