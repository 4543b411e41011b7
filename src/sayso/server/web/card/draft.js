// What has been typed into each card. It is kept apart from the cards, so that looking elsewhere loses nothing.

import { store } from "../data/store.js";

const drafts = store(new Map());

/** A card's draft, whose `panel` names the form that is open; a function that changes it; and one that drops it. */
export function useDraft(id) {
  const draft = drafts.use().get(id) ?? {};
  const put = (next) => drafts.set(new Map([...drafts.get(), [id, next]].filter(([, each]) => each)));
  return [draft, (changes) => put({ ...drafts.get().get(id), ...changes }), () => put(null)];
}

export const useDrafts = drafts.use;
