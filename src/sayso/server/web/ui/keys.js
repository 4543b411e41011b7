import { saved } from "../data/store.js";
import { useLayoutEffect, useRef } from "./preact.js";

/** "off" if this person has turned the single keys off, as those who dictate may need to. */
export const singleKeys = saved("keys");

/** Calls `bindings[key]` when that key is pressed alone, outside a field. A held key repeats only `repeating`. */
export function useKeys(bindings, { repeating = [] } = {}) {
  const current = useRef();
  current.current = bindings;
  useLayoutEffect(() => {
    function press(event) {
      const action = current.current[event.key?.toLowerCase()];
      if (!action || singleKeys.get() === "off" || event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.target.closest("input, textarea, select, dialog, form")) return;
      event.preventDefault();
      if (!event.repeat || repeating.includes(event.key)) action();
    }
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, []);
}
