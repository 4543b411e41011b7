// Hooks that read from the API, and read again whenever the event stream has been away or a thread is erased.

import { useEffect, useMemo, useRef, useState } from "../ui/preact.js";
import { get } from "./api.js";
import { openings, useEvents } from "./live.js";

const BREATHER_MS = 150;

/** `task`, never twice at once. Calls that come while it runs make one more run, a little later. */
export function coalesced(task) {
  let running, again;
  return async function run() {
    again = running;
    if (running) return;
    running = true;
    await task();
    setTimeout(() => {
      running = false;
      if (again) run();
    }, BREATHER_MS);
  };
}

/** `{data, error, reload}` of `load()`. A new `key` starts over; a failed reload keeps the data. */
export function useLoaded(key, load) {
  const [, redraw] = useState({});
  const opening = openings.use();
  const source = useMemo(() => {
    const source = {
      set(data, error) {
        Object.assign(source, { data, error });
        redraw({});
      },
      reload: coalesced(() => load().then(source.set, (error) => source.set(source.data, error))),
    };
    return source;
  }, [key]);
  useEffect(() => void source.reload(), [source, opening]);
  useEvents((event) => event.type === "forgotten" && source.reload());
  return source;
}

/** One record. With no `path`, nothing. */
export const useRecord = (path) => useLoaded(path, async () => path && get(path));

/** A list, newest first, that starts with this many `pages`. `reload` reads all that is shown afresh, and `more` adds a page to that. */
export function useList(path, query, pages = 1) {
  const key = path + JSON.stringify(query);
  const wanted = useMemo(() => ({ pages }), [key]);
  const list = useLoaded(key, async () => {
    const found = { items: [] };
    for (let count = 0; count < wanted.pages && found.next !== null; count++) {
      const page = await get(path, { ...query, cursor: found.next });
      found.items.push(...page.items);
      found.next = page.next;
    }
    return found;
  });
  function more() {
    wanted.pages++;
    list.reload();
  }
  const { data, error, reload } = list;
  return { items: data?.items, pages: wanted.pages, error, reload, more: data?.next && more };
}

/** `{run, busy, error}` for something that a person sets off. A second press while it is busy does nothing. */
export function useAction(action) {
  const [state, setState] = useState(/** @type {{busy?: boolean, error?: any}} */ ({}));
  const busy = useRef(false);
  // Once the server is back, it is no longer true that it cannot be reached.
  useEffect(() => openings.watch(() => setState((now) => (now.error?.status === 0 ? {} : now))), []);
  async function run(...args) {
    if (busy.current) return;
    busy.current = true;
    setState({ busy: true });
    try {
      await action(...args);
      setState({});
    } catch (error) {
      setState({ error });
    }
    busy.current = false;
  }
  return { ...state, run, dismiss: () => setState({}) };
}
