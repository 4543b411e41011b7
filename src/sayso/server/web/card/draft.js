// What has been typed into each card. It is kept apart from the cards, so that looking elsewhere loses nothing.

import { store } from "../data/store.js";

const drafts = store(new Map());

/** A card's draft, whose `panel` names the form that is open, and a function that changes it. `null` drops it. */
export function useDraft(id) {
  function update(changes) {
    const all = new Map(drafts.get());
    if (changes) all.set(id, { ...all.get(id), ...changes });
    else all.delete(id);
    drafts.set(all);
  }
  return [drafts.use().get(id) ?? {}, update];
}

export const useDrafts = drafts.use;
