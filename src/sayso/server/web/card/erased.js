// What stands in place of the content of a thread that was erased.

import { at } from "../data/api.js";
import { useRecord } from "../data/loading.js";
import { Icon } from "../ui/icon.js";
import { html } from "../ui/preact.js";
import { inFull } from "../ui/time.js";
import { visible } from "../values/visible.js";

/** Says who erased a thread, and when. */
export const erasure = ({ forgotten_by, forgotten_at }) =>
  forgotten_at
    ? ["This thread was erased by ", visible(forgotten_by), ` on ${inFull(forgotten_at)}.`]
    : "This thread was erased. Who erased it, and when, was not recorded.";

/** `thread` is an id. If that thread was not erased, this shows its `children`. */
export function Erased({ thread, children }) {
  const record = useRecord(at("threads", thread)).data;
  if (!record?.forgotten) return record ? children : null;
  return html`
    <p class="remark erased" role="note">
      <${Icon} name="ban" />
      <span>${erasure(record)} Only who made which kind of decision is kept.</span>
    </p>
  `;
}
