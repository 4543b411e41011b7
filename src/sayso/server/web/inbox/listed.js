// Which pauses the inbox lists. Nothing that others do moves one: a new pause joins at the end, a closed one stays.

import { useLoaded } from "../data/loading.js";
import { fetchPause, isOpen, pauses, RANKS, readOpen, reloadPauses } from "../data/pauses.js";
import { useMemo, useState } from "../ui/preact.js";
import { filters, passes } from "./filters.js";

const TYPING_MS = 200;

/** An inbox of one page is all here already. A longer one is filtered and paged by the server. */
function useHorizon(current) {
  const { loaded, over, error } = pauses.use();
  const wanted = useMemo(() => ({ current, pages: 1 }), [current, Boolean(over)]);
  const read = useLoaded(wanted, async () => {
    if (!over) return;
    if (current.search) await new Promise((resolve) => setTimeout(resolve, TYPING_MS));
    if (filters.get() !== current) return;
    return readOpen({ query: current, passes: (pause) => passes(pause, current), pages: wanted.pages });
  });
  if (!over) return { horizon: loaded && Infinity, error, reload: reloadPauses };
  function more() {
    wanted.pages++;
    read.reload();
  }
  const horizon = read.data?.horizon;
  return { horizon, error: read.error, reload: read.reload, more: horizon < Infinity && more };
}

/** As `useList`, of the pauses that have been open under these filters. `sweep` drops the closed and sorts the rest. */
export function useListed(current) {
  const { byId } = pauses.use();
  const { horizon, ...list } = useHorizon(current);
  const ids = useMemo(() => new Set(), [current]);
  const [, redraw] = useState({});
  const rank = RANKS[current.sort || "oldest"];
  const inOrder = (list) => list.toSorted((one, other) => rank(one) - rank(other));
  const isNew = (pause) => isOpen(pause) && !ids.has(pause.id) && rank(pause) <= horizon;
  const arrived = [...byId.values()].filter((pause) => isNew(pause) && passes(pause, current));
  for (const pause of inOrder(arrived)) ids.add(pause.id);
  const items = [...ids].flatMap((id) => byId.get(id) ?? []);
  // A closed pause that stays in the list may have been erased since.
  useLoaded(current, async () => {
    for (const pause of [...ids].flatMap((id) => byId.get(id) ?? []))
      if (!isOpen(pause)) await fetchPause(pause.id);
  });
  function sweep() {
    ids.clear();
    for (const pause of inOrder(items.filter(isOpen))) ids.add(pause.id);
    redraw({});
  }
  return { ...list, items, loaded: Boolean(horizon) || items.length > 0, sweep };
}
