// Every pause that this tab knows of. The inbox, its count and each card read from here, so they agree.

import { at, get } from "./api.js";
import { onEvent, openings } from "./live.js";
import { coalesced } from "./loading.js";
import { postAsMe } from "./session.js";
import { store } from "./store.js";

const UPKEEP_MS = 30_000;
const CLOSED_KEPT = 500;
const PAGE_SIZE = 200;

/**
 * `byId` is a Map. `loaded` says that the first page of open pauses is in it. If that was not all of them,
 * `over` is how many it held.
 */
export const pauses = store({ byId: new Map() });

export const isOpen = (pause) => pause.status === "open";

/** Whether the pause asks about a call that was started and never reported back. */
export const isInDoubt = (pause) => pause.choices.includes("retry");

/** A call's status, given its latest pause. An answer to an unknown outcome says that the call did run. */
export function statusOf(call, pause) {
  if (call.status === "approved" && call.external) return "uncollected";
  return call.status === "answered" && pause && isInDoubt(pause) ? "confirmed" : call.status;
}

/** The later of two readings of one pause. It gains decisions and closes; then its call starts and ends. */
export function later(one, other) {
  if (!one || !other) return one ?? other;
  const progress = ({ decisions, escalated, closed_at, call }) =>
    decisions.length +
    escalated.length +
    (closed_at ? [closed_at, call.started_at, call.ended_at].filter(Boolean).length : 0);
  return progress(one) > progress(other) ? one : other;
}

const change = (changes) => pauses.set({ ...pauses.get(), ...changes });

/** For each reading of a pause, how often the stream had opened when it came. */
const cameAt = new WeakMap();

function learn(...found) {
  const { byId } = pauses.get();
  for (const pause of found) {
    cameAt.set(pause, openings.get());
    byId.set(pause.id, later(byId.get(pause.id), pause));
  }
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

const openedAt = (pause) => Date.parse(pause.created_at);
const AFTER_ANY_TIME = 1e15;

/** For each order that the API has, a positive number that grows along it. */
export const RANKS = {
  oldest: openedAt,
  newest: (pause) => AFTER_ANY_TIME - openedAt(pause),
  deadline: (pause) => (pause.expires_at ? Date.parse(pause.expires_at) : AFTER_ANY_TIME + openedAt(pause)),
};

/**
 * Reads the first `pages` of the open pauses that `query` selects, as `passes` does here. Gives their `count`,
 * and the `horizon`: the rank up to which all such pauses are now known.
 */
export async function readOpen({ query = { sort: "" }, passes = (_pause) => true, pages = 1 } = {}) {
  const { byId } = pauses.get();
  const rank = RANKS[query.sort || "oldest"];
  const known = [...byId.values()].filter((pause) => isOpen(pause) && passes(pause));
  const found = new Map();
  const opening = openings.get();
  let cursor;
  for (let page = 0; page < pages && cursor !== null; page++) {
    const { items, next } = await get(at("pauses"), { ...query, limit: PAGE_SIZE, cursor });
    for (const pause of items) found.set(pause.id, rank(pause));
    // A reading from before the stream opened gives way even if it is further on: the ledger may have been restored.
    for (const { id } of items) if (cameAt.get(byId.get(id)) < opening) byId.delete(id);
    learn(...items);
    cursor = next;
  }
  const horizon = cursor ? Math.max(...found.values()) : Infinity;
  // These have closed while the stream was away.
  for (const { id } of known.filter((pause) => !found.has(pause.id) && rank(pause) <= horizon)) {
    await fetchPause(id).catch((error) => {
      if (![403, 404].includes(error.status)) throw error;
      byId.delete(id);
      change();
    });
  }
  return { count: found.size, horizon };
}

export const reloadPauses = coalesced(() =>
  readOpen().then(
    ({ count, horizon }) => change({ loaded: true, error: null, over: horizon < Infinity && count }),
    (error) => change({ error }),
  ),
);

/** If a request comes too late, the pause is read again, so that its card can say who was first. */
async function postAbout(pause, route, body) {
  try {
    return await postAsMe(at("pauses", pause.id, route), body);
  } catch (error) {
    if (error.status === 409) await fetchPause(pause.id);
    throw error;
  }
}

export const decide = async (pause, decision) => learn(await postAbout(pause, "decision", decision));

/** Makes the same decision on each of these pauses. Gives the error of each that was left alone, by its id. */
export async function decideAll(ids, decision) {
  const { items } = await postAsMe(at("pauses", "decisions"), { pauses: ids, decision });
  learn(...items.flatMap(({ pause }) => pause ?? []));
  return new Map(items.filter(({ error }) => error).map(({ id, error }) => [id, error]));
}

/** The `{name, args}` that would run after this edit, as the server checks and converts it. Nothing is recorded. */
export const preview = (pause, { name, args }) => postAbout(pause, "preview", { name, args });

function keepUp() {
  const { byId, over } = pauses.get();
  const closed = [...byId.values()].filter((pause) => !isOpen(pause));
  for (const pause of closed.slice(0, -CLOSED_KEPT)) byId.delete(pause.id);
  // Out of view it has no stream, and its title should still count.
  if (document.hidden || over) reloadPauses();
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
