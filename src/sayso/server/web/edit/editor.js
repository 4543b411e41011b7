// Editing a call: a form or JSON, then the changes to confirm. All that is typed lives in the card's draft.

import { Note, Panel } from "../card/panel.js";
import { typeOf } from "../data/json.js";
import { html, useId, useLayoutEffect, useRef } from "../ui/preact.js";
import { ActionChanges, sameAction } from "../values/changes.js";
import { plain, visible } from "../values/visible.js";
import { FieldProblems, Properties, problemsAt } from "./fields.js";
import { Json } from "./inputs.js";
import { branches } from "./schema.js";
import { settle } from "./typed.js";

/** The problems that were found in `args` as they were then, less those of values that have changed since. */
function remaining({ problems = [], args: then } = {}, now) {
  const valueAt = (args, field) =>
    field
      .split(".")
      .filter(Boolean)
      .reduce((value, key) => value?.[key], args);
  return new Map([...problems].filter(([field]) => valueAt(then, field) === valueAt(now, field)));
}

function WorkerPicker({ workers, name, onChange }) {
  const id = useId();
  return html`
    <div class="field">
      <div class="field-head"><label for=${id}>worker</label></div>
      <div class="field-body">
        <select id=${id} value=${name} onChange=${(event) => onChange(event.target.value)}>
          ${workers.map((each) => html`<option value=${each.name}>${plain(each.name)}</option>`)}
        </select>
        <p class="hint">${visible(workers.find((each) => each.name === name)?.description ?? "")}</p>
      </div>
    </div>
  `;
}

function JsonView({ value, onChange, problems }) {
  const id = useId();
  const found = problemsAt(problems, [], { inside: true });
  const state = { "aria-invalid": found.length > 0, "aria-describedby": found.length ? id : undefined };
  return html`
    <${Json} aria-label="Arguments as JSON" rows=${4} ...${{ value, onChange, ...state }} />
    <${FieldProblems} id=${id} problems=${found} />
  `;
}

function Confirmation({ pause, edited, draft, update, sending, turnTo }) {
  const send = () => sending.run({ type: "edit", ...edited, note: draft.note || null });
  return html`
    <${Panel}
      title="Your changes"
      submit="Approve with changes"
      tone="approve"
      cancel="Back"
      onSubmit=${send}
      onCancel=${() => turnTo({ confirming: false })}
      sending=${sending}
    >
      <${ActionChanges} before=${pause.shown} after=${edited} />
      <${Note} ...${{ draft, update }} />
    <//>
  `;
}

export function Editor({ pause, draft, update, close, sending, turnTo }) {
  const { name = pause.shown.name, args = pause.shown.args } = draft;
  const problems = remaining(draft.refusal, args);
  const root = pause.workers.find((each) => each.name === name)?.schema ?? pause.schema;
  const [schema, ...others] = branches(root, root);
  const hasForm = Boolean(schema.properties) && !others.length;
  const asJson = draft.asJson || !hasForm;

  const fields = useRef();
  useLayoutEffect(() => fields.current?.querySelector("[aria-invalid=true]")?.focus(), [draft.refusal]);
  useLayoutEffect(() => {
    const problems = Object.entries(sending.error?.fields ?? {});
    if (problems.length) update({ confirming: false, refusal: { problems, args } });
  }, [sending.error]);

  if (draft.confirming) {
    return html`<${Confirmation} edited=${draft.edited} ...${{ pause, draft, update, sending, turnTo }} />`;
  }

  /** Calls `then` with the plain arguments, or else shows what is wrong with them. */
  function withArguments(then) {
    const found = new Map();
    const settled = settle(args, found);
    if (!found.size && typeOf(settled) !== "object") found.set("", "The arguments must be a JSON object.");
    if (found.size) update({ refusal: { problems: found, args } });
    else then(settled);
  }
  function review(settled) {
    const edited = { name, args: settled };
    if (sameAction(edited, pause.shown)) update({ unchanged: true });
    else turnTo({ edited, confirming: true, refusal: undefined });
  }
  function change(changes) {
    sending.dismiss();
    update({ ...changes, unchanged: false });
  }
  const view = (label, json) => html`
    <button
      type="button"
      aria-pressed=${asJson === json}
      onClick=${() => withArguments((args) => update({ args, asJson: json }))}
    >
      ${label}
    </button>
  `;
  const views =
    hasForm &&
    html`
      <div class="segments" role="group" aria-label="View">${view("Form", false)}${view("JSON", true)}</div>
    `;
  const editing = { value: args, onChange: (args) => change({ args }) };

  return html`
    <${Panel}
      title="Edit"
      tools=${views}
      submit="Review changes"
      onSubmit=${() => withArguments(review)}
      onCancel=${close}
      sending=${sending}
    >
      <div class="fields ${pause.call.kind === "tool" ? "" : "wording"}" ref=${fields}>
        ${
          pause.workers.length > 0 &&
          html`
            <${WorkerPicker} workers=${pause.workers} name=${name} onChange=${(name) => change({ name })} />
          `
        }
        ${
          asJson
            ? html`<${JsonView} problems=${problems} ...${editing} />`
            : html`<${Properties} schema=${schema} path=${[]} form=${{ root, problems }} ...${editing} />`
        }
      </div>
      ${
        draft.unchanged &&
        html`
          <p class="hint" role="status">
            Nothing has changed. To run the call as it is, cancel and approve it.
          </p>
        `
      }
    <//>
  `;
}
