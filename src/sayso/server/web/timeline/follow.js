import { at, get } from "../data/api.js";
import { onEvent, openings, useEvents } from "../data/live.js";
import { useLoaded } from "../data/loading.js";
import { useMemo, useState } from "../ui/preact.js";

/** The replies that are arriving, by run and then by hand-over. One may begin before its run is on screen. */
const writing = new Map();

openings.watch(() => writing.clear()); // their ends may have been missed, and the rest is sent again
onEvent((event) => {
  const replies = writing.get(event.run) ?? new Map();
  if (event.type === "text")
    replies.set(event.parent, (event.first ? "" : (replies.get(event.parent) ?? "… ")) + event.text);
  if (event.type === "message") replies.delete(event.message.parent);
  // After a stop, the text stays until the message that holds it has come.
  if (event.type === "run" && event.status !== "aborted") replies.clear();
  if (replies.size) writing.set(event.run, replies);
  else writing.delete(event.run);
});

/** `{events, writing, error, reload}` of a run: what is stored, followed by what the stream has brought since. */
export function useRunEvents(id) {
  const [, redraw] = useState({});
  const heard = useMemo(() => [], [id]);
  const stored = useLoaded(id, async () => {
    const opening = openings.get();
    return { opening, ...(await get(at("runs", id, "events"))) };
  });
  useEvents((event) => {
    if (event.run !== id) return;
    if (event.type !== "text") heard.push({ opening: openings.get(), event });
    redraw({});
  });

  const items = stored.data?.items;
  const last = items?.at(-1)?.seq ?? 0;
  // What an earlier stream brought is in `items`, unless the ledger has been restored and has it no more.
  const isNew = ({ opening, event }) => opening >= stored.data.opening && event.seq > last;
  const events = items && [...items, ...heard.filter(isNew).map(({ event }) => event)];
  return { events, writing: writing.get(id) ?? [], error: stored.error, reload: stored.reload };
}
