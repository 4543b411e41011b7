// Every pause that this tab knows of. The inbox, its count and each card read from here, so they agree.

import { at, get, pages, post } from "./api.js";
import { onEvent, openings } from "./live.js";
import { coalesced } from "./loading.js";
import { store } from "./store.js";

const HIDDEN_POLL_MS = 30_000;
const CLOSED_KEPT = 500;

/** `byId` is a Map. `loaded` says that the first page of open pauses is in it. */
export const pauses = store({ byId: new Map() });

export const isOpen = (pause) => pause.status === "open";

/** The later of two readings of one pause. It only ever gains decisions, and closes. */
export function later(one, other) {
  if (!one || !other) return one ?? other;
  const progress = (pause) => pause.decisions.length + !isOpen(pause);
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
  const known = [...byId.values()];
  const closed = known.filter((pause) => !isOpen(pause));
  for (const pause of closed.slice(0, -CLOSED_KEPT)) byId.delete(pause.id);
  const missing = new Set(known.filter(isOpen).map((pause) => pause.id));
  try {
    for await (const items of pages(at("pauses"), { status: "open", limit: 200 })) {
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
    const decided = await post(at("pauses", pause.id, "decision"), decision);
    // The stream may have told of the call's result already, and this answer is from before it started.
    const heard = pauses.get().byId.get(pause.id);
    learn(heard && !isOpen(heard) ? heard : decided);
  } catch (error) {
    if (error.status === 409) await fetchPause(pause.id);
    throw error;
  }
}

/** Keeps `pauses` current until the returned function is called. */
export function followPauses() {
  const stops = [onEvent(hear), openings.watch(reloadPauses)];
  const poll = setInterval(() => document.hidden && reloadPauses(), HIDDEN_POLL_MS);
  reloadPauses();
  return () => {
    for (const stop of stops) stop();
    clearInterval(poll);
    pauses.set({ byId: new Map() });
  };
}
