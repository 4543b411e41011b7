// Editing a call: a form or JSON, then the changes to confirm. All that is typed lives in the card's draft.

import { drafts } from "../card/draft.js";
import { isInUse, Note, Panel, Unsent } from "../card/panel.js";
import { same, typeOf } from "../data/json.js";
import { useAction } from "../data/loading.js";
import { preview } from "../data/pauses.js";
import { html, useId, useLayoutEffect, useRef } from "../ui/preact.js";
import { Problem } from "../ui/states.js";
import { ActionChanges, sameAction } from "../values/changes.js";
import { plain, visible } from "../values/visible.js";
import { Properties } from "./fields.js";
import { Json } from "./inputs.js";
import { described, FieldProblems, problemsAt, remaining } from "./problems.js";
import { branches } from "./schema.js";
import { asTyped, settle } from "./typed.js";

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
  const found = problemsAt(problems, [], value);
  const state = { "aria-invalid": found.length > 0, "aria-describedby": found.length ? id : undefined };
  return html`
    <${Json} aria-label="Arguments as JSON" rows=${4} ...${{ value, onChange, ...state }} />
    <${FieldProblems} id=${id} problems=${found} />
  `;
}

/** Shows what the server said would run, and sends exactly that. */
function Confirmation({ pause, draft, update, sending, turnTo }) {
  const { previewed } = draft;
  // With `exact`, the server refuses if the tool has changed since, and would get anything else.
  const send = () => sending.run({ type: "edit", ...previewed, exact: true, note: draft.note || null });
  useLayoutEffect(() => {
    const { code, status } = sending.error ?? {};
    if (code === "edit_changed" || status === 422) update({ previewed: undefined });
  }, [sending.error]);
  const typed = { name: draft.name ?? pause.shown.name, args: asTyped(draft.args ?? pause.shown.args) };
  return html`
    <${Panel}
      title="Your changes"
      submit="Approve with changes"
      tone="approve"
      cancel="Back"
      onSubmit=${send}
      onCancel=${() => turnTo({ previewed: undefined })}
      busy=${sending.busy}
      problem=${html`<${Unsent} error=${sending.error} />`}
      shows=${previewed}
    >
      <${ActionChanges} before=${pause.shown} after=${previewed} />
      ${
        !sameAction(typed, previewed) &&
        html`<p class="hint">This is what will run, with the tool's own defaults and conversions.</p>`
      }
      <${Note} ...${{ draft, update }} />
    <//>
  `;
}

function focusFirstProblem(fields) {
  const field = fields.querySelector(".field-problem")?.closest("[tabindex]");
  if (field && isInUse(fields)) (field.querySelector("[aria-invalid=true]") ?? field).focus();
}

function Editing({ pause, draft, update, close, sending, turnTo }) {
  const { name = pause.shown.name, args = pause.shown.args } = draft;
  const problems = remaining(draft.refusal, args);
  const root = pause.workers.find((each) => each.name === name)?.schema ?? pause.schema;
  const [schema, ...others] = branches(root, root);
  const hasForm = Boolean(schema.properties) && !others.length;
  const asJson = draft.asJson || !hasForm;

  const fields = useRef(null);
  useLayoutEffect(() => focusFirstProblem(fields.current), [draft.refusal]);

  /** Calls `then` with the plain arguments, or else shows what is wrong with them. */
  function withArguments(then) {
    const { value, problems } = settle(args);
    if (!problems.length && typeOf(value) !== "object")
      problems.push(["", "The arguments must be a JSON object."]);
    if (problems.length) update({ refusal: { problems, args } });
    else then(value);
  }

  /** Whether this form is still open, and nothing has been typed into it since it was drawn. */
  function isCurrent() {
    const now = drafts.get().get(pause.id);
    return fields.current && now?.name === draft.name && now?.args === draft.args;
  }
  const review = useAction(async (settled) => {
    sending.dismiss();
    try {
      const previewed = await preview(pause, { name, args: settled });
      if (!isCurrent()) return;
      if (sameAction(previewed, pause.shown)) update({ unchanged: true });
      else turnTo({ previewed, refusal: undefined });
    } catch (error) {
      if (!isCurrent()) return;
      const problems = Object.entries(error.fields ?? {});
      if (!problems.length) throw error;
      update({ refusal: { problems, args } });
      throw new Error(problems.map((problem) => described(problem, settled)).join("\n"), { cause: error });
    }
  });
  function change(changes) {
    review.dismiss();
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
      onSubmit=${() => withArguments(review.run)}
      onCancel=${close}
      busy=${review.busy}
      problem=${html`<${Unsent} error=${sending.error} /><${Problem} error=${review.error} />`}
      hasTyping=${name !== pause.shown.name || !same(asTyped(args), pause.shown.args)}
      decides=${false}
    >
      <div class="fields ${pause.call.kind === "tool" ? "" : "wording"}" ref=${fields} tabindex="-1">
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
            Nothing has changed: the tool would get the same arguments. To run it so, cancel and approve it.
          </p>
        `
      }
    <//>
  `;
}

export const Editor = (props) => html`<${props.draft.previewed ? Confirmation : Editing} ...${props} />`;
