// One event stream for the whole tab. Each time it opens, the views start over and read afresh. So a gap in the
// stream loses nothing, and a ledger that was restored meanwhile is shown as it is.

import { useLayoutEffect, useRef } from "../ui/preact.js";
import { createParser } from "../vendor/eventsource-parser.js";
import { at, request } from "./api.js";
import { parse } from "./json.js";
import { store } from "./store.js";

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 3_000;
const SILENCE_MS = 45_000; // the server sends a heartbeat well within this

export const connectionLost = store(false);
/** How often the stream has opened. */
export const openings = store(0);

const latest = store(null);
export const onEvent = latest.watch;

export function useEvents(handle) {
  const current = useRef(null);
  current.current = handle;
  useLayoutEffect(() => onEvent((event) => current.current(event)), []);
}

async function listen(signal) {
  const silence = new AbortController();
  const countdown = () => setTimeout(() => silence.abort(), SILENCE_MS);
  let timer = countdown();
  try {
    const response = await request(at("events"), {
      query: { erasures: true },
      signal: AbortSignal.any([signal, silence.signal]),
    });
    connectionLost.set(false);
    openings.set(openings.get() + 1);
    const parser = createParser({ onEvent: ({ data }) => latest.set(parse(data)) });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      clearTimeout(timer);
      timer = countdown();
      parser.feed(chunk.value);
    }
  } finally {
    clearTimeout(timer);
  }
}

async function keepListening(signal) {
  for (let delay = FIRST_RETRY_MS; !signal.aborted; delay = Math.min(delay * 2, LONGEST_RETRY_MS)) {
    const began = Date.now();
    const failure = await listen(signal).catch((error) => error);
    if (failure && !signal.aborted) connectionLost.set(true);
    if (Date.now() - began > LONGEST_RETRY_MS) delay = FIRST_RETRY_MS;
    await new Promise((resolve) => setTimeout(resolve, Math.max(delay, failure?.retryMs ?? 0)));
  }
}

/** Listens while the tab is in view: a browser has six connections to a server for all its tabs. */
export function connect() {
  let stream;
  const follow = () => {
    stream?.abort();
    stream = new AbortController();
    if (!document.hidden) keepListening(stream.signal);
  };
  follow();
  document.addEventListener("visibilitychange", follow);
  return () => {
    document.removeEventListener("visibilitychange", follow);
    stream.abort();
  };
}
