// The one place that keeps the focus from falling to the page when the element that has it goes.

/** An element that can hold the focus and does nothing when a key is pressed on it. */
const HOLDER = '[tabindex="-1"], [role="region"][tabindex]';

export const FIELD = "input, textarea, select";

/** Whenever the focus is lost, gives it to the nearest holder that was around it. `root` is the last of those. */
export function keepFocus(root) {
  let holders = [];
  function restore() {
    if (document.activeElement !== document.body && document.activeElement?.checkVisibility()) return;
    (holders.find((each) => each.checkVisibility()) ?? root).focus({ preventScroll: true });
  }
  root.addEventListener("focusin", (event) => {
    holders = event.composedPath().filter((each) => each instanceof Element && each.matches(HOLDER));
  });
  const changes = { subtree: true, childList: true, attributeFilter: ["class", "open"] };
  new MutationObserver(restore).observe(root, changes);
}

/** Gives the focus to an element that has just appeared, unless the person is using a control other than a row. */
export function offerFocus(element) {
  if (document.activeElement.matches(`body, .row, ${HOLDER}`)) element.focus({ preventScroll: true });
}
