// Whether a person has had time to see something. Neither a key nor a click decides it before then.

import { useEffect, useLayoutEffect, useState } from "./preact.js";

export const TIME_TO_SEE_MS = 600;

/** The elements that have appeared or changed a moment ago. */
const fresh = new WeakSet();

/** Calls `moved` when a change of the page, and not the person's scrolling, moves the element's buttons. */
function watchPlace(element, moved) {
  const column = element.closest(".column");
  const place = () => Math.round((element.querySelector(".actions") ?? element).getBoundingClientRect().top);
  let last = place();
  const note = () => (last = place());
  const observer = new ResizeObserver(() => last !== note() && moved());
  observer.observe(column);
  column.parentElement.addEventListener("scroll", note);
  return () => {
    observer.disconnect();
    column.parentElement.removeEventListener("scroll", note);
  };
}

/**
 * Whether it is too soon to decide by a click: the element has just appeared, its `content` has just changed, or its
 * buttons have just moved, so that the click may have been meant for something else. With no `content`, it never is.
 * Until it is `ready`, it always is.
 */
export function useShown(element, content, ready = true) {
  const [seen, setSeen] = useState(null);
  const [moves, setMoves] = useState({ count: 0, settled: true });
  const isFresh = Boolean(content) && (seen !== content || !ready);
  useLayoutEffect(
    () => void (isFresh ? fresh.add(element.current) : fresh.delete(element.current)),
    [isFresh],
  );
  useEffect(() => after(() => setSeen(content)), [content]);
  useEffect(() => after(() => setMoves((now) => ({ ...now, settled: true }))), [moves.count]);
  useLayoutEffect(() => {
    const moved = () => setMoves(({ count }) => ({ count: count + 1, settled: false }));
    return content ? watchPlace(element.current, moved) : undefined;
  }, [Boolean(content)]);
  return isFresh || !moves.settled;
}

function after(action) {
  const timer = setTimeout(action, TIME_TO_SEE_MS);
  return () => clearTimeout(timer);
}

/** For a key, which is not aimed: the element is on screen, and nothing around it is new. */
export function hasBeenSeen(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  if (!height || bottom < 0 || top > innerHeight) return false;
  for (let each = element; each; each = each.parentElement) if (fresh.has(each)) return false;
  return true;
}
