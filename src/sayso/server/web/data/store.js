// State that outlives components: in memory, in this browser's settings, or in this tab for one person.

import { useLayoutEffect, useState } from "../ui/preact.js";

/** Browser storage is shared by a whole origin, on which sayso may be served at several paths. */
const PREFIX = `sayso:${location.pathname}:`;

/** A value that outlives components. One that calls `use()` is drawn again when it is set. */
export function store(value) {
  const listeners = new Set();
  const watch = (listener) => {
    listeners.add(listener);
    return () => void listeners.delete(listener);
  };
  return {
    get: () => value,
    set(next) {
      value = next;
      for (const listener of listeners) listener(value);
    },
    watch,
    use() {
      const [, redraw] = useState(value);
      useLayoutEffect(() => {
        redraw(value);
        return watch(redraw);
      }, []);
      return value;
    },
  };
}

/** Merges `changes` into one entry of a store that holds a Map. `null` removes the entry. */
export function changeEntry(entries, key, changes) {
  const all = new Map(entries.get());
  if (changes) all.set(key, { ...all.get(key), ...changes });
  else all.delete(key);
  entries.set(all);
}

/** A store of one string that this browser keeps and its tabs share. */
export function saved(name) {
  const key = PREFIX + name;
  const setting = store(localStorage.getItem(key));
  setting.watch((value) =>
    value === null ? localStorage.removeItem(key) : localStorage.setItem(key, value),
  );
  addEventListener("storage", (event) => event.key === key && setting.set(event.newValue));
  return setting;
}

let forgetting = false;

/**
 * A store that this tab keeps through a reload, until `forgetPerson`.
 *
 * @param {{stringify(value: any): string, parse(text: string): any}} format
 */
export function personal(name, initial, format = JSON) {
  const key = PREFIX + name;
  const text = sessionStorage.getItem(key);
  const kept = store(text === null ? initial : format.parse(text));
  kept.watch((value) => {
    try {
      if (!forgetting) sessionStorage.setItem(key, format.stringify(value));
    } catch {
      sessionStorage.removeItem(key); // it is too large to keep, and an older version would mislead
    }
  });
  return kept;
}

/** Drops all that this tab holds. Loading the page again also ends every store, request and timer in memory. */
export function forgetPerson() {
  forgetting = true;
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
  location.reload();
}
