// Remembers how far each filtered list was read and scrolled, so that Back and a reload return there.

import { personal } from "../data/store.js";
import { useLayoutEffect } from "../ui/preact.js";

const KEPT = 20;
const places = personal("history-places", []);

/** The `pages` that were loaded and the `top` that was scrolled to, in the list with this key. */
export const placeOf = (key) => places.get().find((place) => place.key === key) ?? { key, pages: 1, top: 0 };

function keep(place) {
  places.set([place, ...places.get().filter((each) => each.key !== place.key)].slice(0, KEPT));
}

/** Scrolls `list`, a `useList`, to its place whenever it comes into view, and keeps that place up to date. */
export function usePlace(key, list, inView) {
  const shown = inView && Boolean(list.items);
  useLayoutEffect(() => {
    if (!shown) return;
    const scroller = document.querySelector(".side-list");
    scroller.scrollTop = placeOf(key).top;
    const note = () => keep({ ...placeOf(key), top: scroller.scrollTop });
    scroller.addEventListener("scroll", note);
    return () => scroller.removeEventListener("scroll", note);
  }, [key, shown]);
  useLayoutEffect(() => keep({ ...placeOf(key), pages: list.pages }), [key, list.pages]);
}
