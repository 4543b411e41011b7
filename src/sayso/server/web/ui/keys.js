// The one place that decides whether a key may act. Components only say which keys they offer.
//
// - Typing is never a shortcut. It begins when the focus enters a form or a field, or when a character that is no
//   shortcut is pressed elsewhere. It ends when the person ends it, and not when their form is taken away.
// - A key decides only what is on screen, and has been there for long enough to be seen.
// - A letter that decides waits a moment, in case it is the first letter of a word.

import { saved, store } from "../data/store.js";
import { FIELD } from "./focus.js";
import { useLayoutEffect, useRef } from "./preact.js";
import { hasBeenSeen, TIME_TO_SEE_MS } from "./seen.js";

/** A key with this much silence after it starts no word. With as much before it, it is no part of a sentence. */
const SILENCE_MS = 1_500;
const HINT_MS = 4_000;

const MOVES = ["j", "k"];
const PLACES_TO_TYPE = `form, dialog, ${FIELD}`;
const ONE_LINE = "input, [data-one-line=true]";

/** "off" if the single keys have been turned off in this browser, as those who dictate may need to. */
export const singleKeys = saved("keys");
/** Why the last key did nothing, for a few seconds. */
export const keyHint = store(null);
/** The key that is waiting to see whether another follows it, as `{key, act, subject, timer}`. */
export const heldBack = store(null);

const offers = new Set();
let typing = false;
let typedAt = -Infinity;
let strayedAt = -Infinity; // the last character that was typed outside any field
let lookedAwayAt = -Infinity;
let hintTimer;

const isInForm = (event) => Boolean(event.target.closest(PLACES_TO_TYPE));
const since = (time) => performance.now() - time;

/**
 * Offers `bindings`, a function for each key. Besides single characters, the keys are "escape" and "send", which is
 * Ctrl+Enter, or Enter in a field of one line. Those two act only while the focus is inside `scope()`. The keys in
 * `deciding` act only once `subject.current` has been seen.
 *
 * @param {Record<string, () => unknown>} bindings
 * @param {{deciding?: string[], subject?: {current: Element}, scope?: () => Element}} [options]
 */
export function useKeys(bindings, { deciding = [], subject, scope } = {}) {
  const offer = useRef(null);
  offer.current = { bindings, deciding, subject, scope };
  useLayoutEffect(() => {
    offers.add(offer);
    return () => offers.delete(offer);
  }, []);
}

export function hint(text) {
  keyHint.set(text);
  clearTimeout(hintTimer);
  if (text) hintTimer = setTimeout(() => keyHint.set(null), HINT_MS);
}

/** For a component whose form or field the person has just finished with. */
export function endTyping() {
  typing = false;
  strayedAt = -Infinity;
  hint(null);
}

export const refuseUnseen = () =>
  hint("Nothing was decided: that came too soon. Read the card, then press it again.");

function holdBack(key, offer) {
  function act() {
    drop();
    endTyping();
    const { bindings, deciding, subject } = offer.current;
    if (!offers.has(offer) || !bindings[key]) {
      if (deciding.includes(key)) hint("Nothing was decided: the card had gone.");
    } else if (deciding.includes(key) && !hasBeenSeen(subject.current)) refuseUnseen();
    else bindings[key]();
  }
  heldBack.set({ key, act, subject: offer.current.subject, timer: setTimeout(act, SILENCE_MS) });
}

function drop() {
  clearTimeout(heldBack.get()?.timer);
  if (heldBack.get()) heldBack.set(null);
}

/** The person has gone on to something else, so a letter that was held back was no start of a word. */
function release() {
  if (typing) drop();
  else heldBack.get()?.act();
}

function noteTyping() {
  drop();
  typing = true;
  typedAt = lookedAwayAt = performance.now();
}

function pressFormKey(event, key) {
  const offer = [...offers].find(
    ({ current }) => current.bindings[key] && current.scope().contains(event.target),
  );
  if (!offer) return;
  event.preventDefault();
  if (event.repeat) return;
  const { bindings, deciding, subject } = offer.current;
  if (deciding.includes(key) && !hasBeenSeen(subject.current)) refuseUnseen();
  else bindings[key]();
}

function pressCharacter(event, key) {
  const offer = singleKeys.get() !== "off" && [...offers].find(({ current }) => current.bindings[key]);
  function stray() {
    if (offer || heldBack.get()) hint("Single keys are off, because you were typing. Press Esc to use them.");
    strayedAt = performance.now();
    noteTyping();
  }
  if (!offer || (typing && since(typedAt) < SILENCE_MS)) return stray();
  event.preventDefault();
  if (event.repeat && !MOVES.includes(key)) return;
  if (MOVES.includes(key)) release();
  if (heldBack.get() && heldBack.get().key !== key) return stray();
  drop(); // a key that is pressed twice counts once

  const { bindings, deciding, subject } = offer.current;
  const decides = deciding.includes(key);
  if (decides && (since(lookedAwayAt) < TIME_TO_SEE_MS || !hasBeenSeen(subject.current)))
    return refuseUnseen();
  hint(null);
  if (typing) {
    typedAt = performance.now();
    holdBack(key, offer);
  } else if (decides) {
    holdBack(key, offer);
    hint("Approving in a moment. Esc takes it back, and J sends it at once.");
  } else bindings[key]();
}

function press(event) {
  const { key = "", target } = event;
  const modified = event.ctrlKey || event.metaKey;
  const inForm = isInForm(event);
  if (event.isComposing) return noteTyping();

  if (key === "Escape") {
    drop();
    endTyping();
    return pressFormKey(event, "escape");
  }
  if (key === "Enter" && (modified || (target.matches(ONE_LINE) && !event.shiftKey))) {
    return pressFormKey(event, "send");
  }
  if (["Enter", " "].includes(key) && target.matches("a, button, summary")) {
    // These would press the button, though the key is being held or is part of a sentence.
    if (event.repeat || since(strayedAt) < SILENCE_MS) event.preventDefault();
    else return;
  }
  if (key === "Tab" && inForm) endTyping();
  if (modified || event.altKey) return;
  if ([...key].length !== 1 && !["Backspace", "Dead", "Process"].includes(key)) return;
  if (!inForm) return pressCharacter(event, key.toLowerCase());
  if (!target.matches(FIELD)) strayedAt = performance.now();
  noteTyping();
}

function point(event) {
  // A click on the same card, such as on Reject, is a change of mind.
  if (heldBack.get()?.subject?.current?.contains(event.target)) drop();
  release();
  endTyping();
  typing = isInForm(event);
  lookedAwayAt = performance.now();
}

addEventListener("keydown", press, { capture: true });
addEventListener("pointerdown", point, { capture: true });
addEventListener("focusin", (event) => isInForm(event) && noteTyping());
addEventListener("focus", () => (lookedAwayAt = performance.now()));
// `close` is that of a dialog.
for (const type of ["close", "hashchange"]) addEventListener(type, endTyping, { capture: true });
