// One run from its input to its end, kept live.

import { Erased } from "../card/erased.js";
import { at } from "../data/api.js";
import { useAction, useRecord } from "../data/loading.js";
import { mayContinue, postAsMe, session } from "../data/session.js";
import { Icon } from "../ui/icon.js";
import { html } from "../ui/preact.js";
import { Pending, Problem } from "../ui/states.js";
import { Markdown } from "../values/markdown.js";
import { Value } from "../values/value.js";
import { prose, visible } from "../values/visible.js";
import { CallStep } from "./call.js";
import { useRunEvents } from "./follow.js";
import { Reply } from "./reply.js";
import { stepsOf } from "./steps.js";

function Critique({ message: { content, detail } }) {
  return html`
    <div class="critique">
      <p>
        <b>Critic</b>
        <span class="badge ${detail.passed ? "good" : "wait"}">
          ${Number(detail.score).toFixed(2)} · ${detail.passed ? "passed" : "not passed"}
        </span>
        ${detail.round > 1 && html`<span class="hint">round ${detail.round}</span>`}
      </p>
      <${Markdown} text=${content} />
    </div>
  `;
}

function Step({ step }) {
  const { call, message, output } = step;
  if (call)
    return html`
      <${CallStep} step=${step}>
        ${step.steps.length > 0 && html`<${Steps} steps=${step.steps} nested />`}
      <//>
    `;
  if (message?.role === "critic") return html`<${Critique} message=${message} />`;
  if (message?.role === "user") {
    return html`<p class="plan-step"><b>Step ${message.detail.step}</b> ${prose(message.content)}</p>`;
  }
  const { writing, isAnswer } = step;
  const cutOff = message?.detail.cut_off;
  return html`<${Reply} content=${message?.content ?? output} ...${{ writing, isAnswer, cutOff }} />`;
}

function Steps({ steps, nested }) {
  // A card repeats what the model wrote beside its call.
  const repeated = ({ message }, index) => {
    const next = steps[index + 1]?.call;
    return message && next?.status === "waiting" && next.said === message.content;
  };
  const item = (step, index) =>
    !repeated(step, index) && html`<li key=${step.key}><${Step} step=${step} /></li>`;
  return html`
    <ol class="steps ${nested ? "nested" : ""}">
      ${steps.map(item)}
    </ol>
  `;
}

function Failure({ run, resumable }) {
  const thread = useRecord(at("threads", run.thread)).data;
  const resume = useAction(() => postAsMe(at("runs", run.id, "resume")));
  const retry =
    resumable && thread && !thread.forgotten && mayContinue(session.get().me, thread) && resume.run;
  const failure = { message: `The run failed. ${run.error?.message ?? ""}` };
  return html`
    <${Problem} error=${failure} retry=${retry} retryLabel="Resume" />
    <${Problem} error=${resume.error} />
  `;
}

function Ending({ run, resumable }) {
  const remark = (icon, ...words) => html`
    <p class="remark" role="status">
      <${Icon} name=${icon} />
      <span>${words}</span>
    </p>
  `;
  switch (run.status) {
    case "queued":
    case "running":
      return remark("spinner", "Working…");
    case "aborted":
      return html`
        ${remark("stop", "Stopped", run.aborted_by && [" by ", visible(run.aborted_by)])}
        ${run.abort_note && html`<p class="quote"><span>Note</span> ${visible(run.abort_note)}</p>`}
      `;
    case "failed":
      return html`<${Failure} ...${{ run, resumable }} />`;
    default:
      return run.passed === false && remark("alert", "The critic did not pass this answer.");
  }
}

/** `owner` is whose thread it is. The input names its author, unless the reader wrote it in their own thread. */
export function Timeline({ run, owner = run.started_by, resumable = true }) {
  const signed = run.started_by && [run.started_by, owner].some((name) => name !== session.get().me.name);
  const followed = useRunEvents(run.id);
  const { events, writing } = followed;
  const input = html`
    <div class="input">
      ${signed && html`<p class="author">${visible(run.started_by)}</p>`}
      ${
        typeof run.input === "string"
          ? html`<p class="text">${prose(run.input)}</p>`
          : html`<${Value} value=${run.input} />`
      }
    </div>
  `;
  return html`
    <div class="timeline">
      ${run.input === null ? html`<${Erased} thread=${run.thread}>${input}<//>` : input}
      ${
        events
          ? html`
              <${Steps} steps=${stepsOf(run, events, writing)} />
              <${Ending} ...${{ run, resumable }} />
            `
          : html`<${Pending} of=${followed} />`
      }
    </div>
  `;
}
