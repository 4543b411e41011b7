// What has been typed into each card. It is kept apart from the cards, so that looking elsewhere loses nothing.

import { onEvent } from "../data/live.js";
import { pauses } from "../data/pauses.js";
import { changeEntry, personal } from "../data/store.js";
import { asTyped, DRAFTS_AS_TEXT } from "../edit/typed.js";

/** By the id of the pause. A draft's `panel` names the form that is open, and `sent` the decision that was sent. */
export const drafts = personal("drafts", new Map(), DRAFTS_AS_TEXT);

/** `null` drops the draft. */
export const changeDraft = (id, changes) => changeEntry(drafts, id, changes);

onEvent(({ type, run }) => {
  if (type !== "forgotten") return;
  for (const id of drafts.get().keys()) if (pauses.get().byId.get(id)?.run === run) changeDraft(id, null);
});

export const useDraft = (id) => drafts.use().get(id) ?? {};

/** All that was typed into a draft, as text to copy from. */
export function typedText({ args, message, result, note }) {
  const texts = [args !== undefined && JSON.stringify(asTyped(args), null, 2), message, result, note];
  return texts.filter(Boolean).join("\n\n");
}
