import { useLayoutEffect, useState } from "../ui/preact.js";

/** A value that outlives components. One that calls `use()` is drawn again when it is set. */
export function store(value) {
  const listeners = new Set();
  const watch = (listener) => {
    listeners.add(listener);
    return () => listeners.delete(listener);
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

/** A store of one string that this browser keeps and its tabs share, for each path that sayso is served at. */
export function saved(name) {
  const key = `sayso:${location.pathname}:${name}`;
  const setting = store(localStorage.getItem(key));
  setting.watch((value) =>
    value === null ? localStorage.removeItem(key) : localStorage.setItem(key, value),
  );
  addEventListener("storage", (event) => event.key === key && setting.set(event.newValue));
  return setting;
}
