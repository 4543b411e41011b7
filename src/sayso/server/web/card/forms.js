// The decisions that need a word more than one press. Each gets the pause, the card's draft and `sending`.

import { at } from "../data/api.js";
import { useRecord } from "../data/loading.js";
import { isInDoubt } from "../data/pauses.js";
import { Editor } from "../edit/editor.js";
import { TextArea } from "../edit/inputs.js";
import { FieldProblems } from "../edit/problems.js";
import { settle, Typed } from "../edit/typed.js";
import { html } from "../ui/preact.js";
import { Pending } from "../ui/states.js";
import { Value } from "../values/value.js";
import { plain, visible } from "../values/visible.js";
import { reach } from "./caller.js";
import { typedText } from "./draft.js";
import { Labelled, Note, Panel, Unsent } from "./panel.js";

const STILL_APPLIES = "Rules that deny or always ask, named reviews and breakpoints still apply.";

export const overBudget = (pause) => pause.reasons.find((reason) => reason.kind === "cost");

/** A panel that sends `decision`, which may hold typed values, once those are sound and it `lacks` nothing. */
function Form({ decision, lacks, draft, update, close, sending, children, ...rest }) {
  function send() {
    const { value, problems } = settle(decision);
    if (lacks) problems.push(["", lacks]);
    update({ problems: [...new Set(problems.map(([, problem]) => problem))] });
    if (!problems.length) sending.run({ ...value, note: draft.note || null });
  }
  return html`
    <${Panel}
      onSubmit=${send}
      onCancel=${close}
      busy=${sending.busy}
      problem=${html`<${Unsent} error=${sending.error} />`}
      hasTyping=${Boolean(typedText(draft))}
      ...${rest}
    >
      ${children}
      <${FieldProblems} problems=${draft.problems ?? []} />
      <${Note} ...${{ draft, update }} />
    <//>
  `;
}

function Reject(props) {
  const { pause, draft, update } = props;
  const words = isInDoubt(pause)
    ? { title: "Go on without knowing", submit: "Go on" }
    : { title: "Reject this call", submit: "Reject", tone: "danger" };
  return html`
    <${Form} decision=${{ type: "reject", message: draft.message || null }} ...${words} ...${props}>
      <${Labelled} label="Message to the agent" optional>
        <${TextArea} rows=${2} value=${draft.message ?? ""} onChange=${(message) => update({ message })} />
      <//>
    <//>
  `;
}

/** A later vote that a call happened has to carry the result that the first one gave. */
function ConfirmResult(props) {
  const [{ by, result }] = props.pause.decisions;
  return html`
    <${Form} title="It happened" submit="Record result" decision=${{ type: "respond", result }} shows=${by} ...${props}>
      <p>The call will not run again, and the agent gets the result that ${visible(by)} gave:</p>
      <div><${Value} value=${result} /></div>
    <//>
  `;
}

function Respond(props) {
  const { pause, draft, update } = props;
  if (isInDoubt(pause) && pause.decisions[0]?.type === "respond")
    return html`<${ConfirmResult} ...${props} />`;
  const { result = "", resultIsJson = false } = draft;
  const [title, label, submit] =
    pause.call.kind === "question"
      ? ["Answer the agent", "Answer", "Send answer"]
      : isInDoubt(pause)
        ? ["It happened", "Result", "Record result"]
        : ["Respond in place of the call, which will not run", "Result", "Send response"];
  return html`
    <${Form}
      decision=${{ type: "respond", result: resultIsJson ? new Typed("json", result) : result }}
      ...${{ title, submit }}
      ...${props}
    >
      <${Labelled} label=${label}>
        <${TextArea}
          rows=${2}
          class=${resultIsJson ? "code" : ""}
          value=${result}
          onChange=${(result) => update({ result })}
        />
      <//>
      <label class="check">
        <input
          type="checkbox"
          checked=${resultIsJson}
          onChange=${() => update({ resultIsJson: !resultIsJson })}
        />
        Read it as JSON
      </label>
    <//>
  `;
}

function TopUp(props) {
  const { pause, draft, update } = props;
  const { spent, limit } = overBudget(pause).detail;
  const units = ["tokens", "usd"].filter((unit) => limit[unit] !== null);
  // As much again as has been spent.
  const suggested = (unit) => (spent[unit] < limit[unit] ? 0 : +Number(spent[unit]).toFixed(6));
  const text = (unit) => draft[unit] ?? String(suggested(unit));
  const amount = (unit) => new Typed(unit === "tokens" ? "integer" : "number", text(unit).trim() || "0");
  const input = (unit) => html`
    <${Labelled} label=${unit === "usd" ? "Dollars to add" : "Tokens to add"}>
      <input
        inputmode="decimal"
        value=${text(unit)}
        onInput=${(event) => update({ [unit]: event.target.value })}
      />
    <//>
  `;
  const decision = { type: "approve", top_up: Object.fromEntries(units.map((unit) => [unit, amount(unit)])) };
  return html`
    <${Form}
      title="Top up this thread's budget"
      submit="Top up and approve"
      tone="approve"
      decision=${decision}
      ...${props}
    >
      <div class="pair">${units.map(input)}</div>
    <//>
  `;
}

function Remember(props) {
  const { shown, call } = props.pause;
  return html`
    <${Form}
      title="Always allow"
      submit="Approve and always allow"
      tone="approve"
      decision=${{ type: "approve", remember: true }}
      ...${props}
    >
      <p>
        This call runs, and from here on <b>${visible(call.path.at(-1))}</b> may call${" "}
        <code>${visible(shown.name)}</code> with any arguments <b>${reach(props.pause)}</b>. ${STILL_APPLIES}
      </p>
    <//>
  `;
}

function AllowCommands(props) {
  const { pause, draft, update } = props;
  const offered = useRecord(at("pauses", pause.id, "patterns"));
  const choices = offered.data?.items ?? [];
  const patterns = draft.patterns ?? choices.map(({ exact }) => exact);
  const commands = patterns.map((pattern) => pattern.trim()).filter(Boolean);
  function choice({ exact, wider }, index) {
    const change = (pattern) => update({ patterns: patterns.with(index, pattern), problems: [] });
    const pick = (label, pattern) => html`
      <button type="button" aria-pressed=${patterns[index] === pattern} onClick=${() => change(pattern)}>
        ${label}
      </button>
    `;
    return html`
      <${Labelled} label=${choices.length > 1 ? `Pattern ${index + 1}` : "Pattern"}>
        <${TextArea} class="code" spellcheck=${false} data-one-line="true" value=${patterns[index]} onChange=${change} />
      <//>
      <div class="segments" role="group" aria-label="Suggestions for ${plain(exact)}">
        ${pick("Only this command", exact)}${wider !== exact && pick(html`<code>${visible(wider)}</code>`, wider)}
      </div>
    `;
  }
  return html`
    <${Form}
      title="Allow command"
      submit="Approve and allow"
      tone="approve"
      decision=${{ type: "approve", commands }}
      lacks=${!commands.length && "Give a pattern, or cancel and approve this call alone."}
      shows=${offered.data}
      ...${props}
    >
      ${offered.data ? choices.map(choice) : html`<${Pending} of=${offered} />`}
      <p>
        This call runs, and from here on so do the commands that match <b>${reach(pause)}</b>. A last${" "}
        <code>*</code> stands for any further words. ${STILL_APPLIES}
      </p>
    <//>
  `;
}

function Noted(props) {
  return html`
    <${Form}
      title="Approve with a note"
      submit="Approve"
      tone="approve"
      decision=${{ type: "approve" }}
      ...${props}
    />
  `;
}

function Retry(props) {
  return html`
    <${Form} title="Run it again" submit="Run again" tone="danger" decision=${{ type: "retry" }} ...${props}>
      <p>If the first attempt did take effect, it will have happened twice.</p>
    <//>
  `;
}

function Abort(props) {
  return html`
    <${Form} title="Stop the run" submit="Stop run" tone="danger" decision=${{ type: "abort" }} ...${props}>
      <p>Nothing more of this run will start, at any depth. What has already run stays done.</p>
    <//>
  `;
}

export const FORMS = {
  edit: Editor,
  reject: Reject,
  respond: Respond,
  topUp: TopUp,
  remember: Remember,
  commands: AllowCommands,
  note: Noted,
  retry: Retry,
  abort: Abort,
};
