// Every pause that this tab knows of. The inbox, its count and each card read from here, so they agree.

import { at, get, pages, post } from "./api.js";
import { onEvent, openings } from "./live.js";
import { coalesced } from "./loading.js";
import { store } from "./store.js";

const UPKEEP_MS = 30_000;
const CLOSED_KEPT = 500;

/** `byId` is a Map. `loaded` says that the first page of open pauses is in it. */
export const pauses = store({ byId: new Map() });

export const isOpen = (pause) => pause.status === "open";

/** The later of two readings of one pause. It gains decisions and closes; then its call starts and ends. */
export function later(one, other) {
  if (!one || !other) return one ?? other;
  const progress = ({ decisions, closed_at, call }) =>
    decisions.length + (closed_at ? 1 + Boolean(call.started_at) + Boolean(call.ended_at) : 0);
  return progress(one) > progress(other) ? one : other;
}

const change = (changes) => pauses.set({ ...pauses.get(), ...changes });

function learn(...found) {
  const { byId } = pauses.get();
  for (const pause of found) byId.set(pause.id, later(byId.get(pause.id), pause));
  change();
}

function hear(event) {
  if (event.type === "pause") learn(event.pause);
  if (event.type !== "call") return;
  const about = [...pauses.get().byId.values()].filter((pause) => pause.call.id === event.call.id);
  if (about.length) learn(...about.map((pause) => ({ ...pause, call: event.call })));
}

export async function fetchPause(id) {
  const pause = await get(at("pauses", id));
  learn(pause);
  return pause;
}

export const reloadPauses = coalesced(async () => {
  const { byId } = pauses.get();
  const missing = new Set([...byId.values()].filter(isOpen).map((pause) => pause.id));
  try {
    for await (const items of pages(at("pauses"), { status: "open", limit: 500 })) {
      for (const pause of items) missing.delete(pause.id);
      learn(...items);
      change({ loaded: true, error: null });
    }
    for (const id of missing) {
      await fetchPause(id).catch((error) => {
        if (![403, 404].includes(error.status)) throw error;
        byId.delete(id);
        change();
      });
    }
  } catch (error) {
    change({ error });
  }
});

/** Sends a decision. If it comes too late, the pause is read again, so that its card can say who was first. */
export async function decide(pause, decision) {
  try {
    learn(await post(at("pauses", pause.id, "decision"), decision));
  } catch (error) {
    if (error.status === 409) await fetchPause(pause.id);
    throw error;
  }
}

function keepUp() {
  const { byId } = pauses.get();
  const closed = [...byId.values()].filter((pause) => !isOpen(pause));
  for (const pause of closed.slice(0, -CLOSED_KEPT)) byId.delete(pause.id);
  if (document.hidden) reloadPauses(); // it has no stream, and its title should still count
}

/** Keeps `pauses` current until the returned function is called. */
export function followPauses() {
  const stops = [onEvent(hear), openings.watch(reloadPauses)];
  const timer = setInterval(keepUp, UPKEEP_MS);
  reloadPauses();
  return () => {
    for (const stop of stops) stop();
    clearInterval(timer);
    pauses.set({ byId: new Map() });
  };
}
