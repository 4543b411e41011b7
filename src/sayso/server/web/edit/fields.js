// The form for a value, made from its schema. `form` holds the `root` schema and the `problems` by dotted path.

import { own } from "../data/json.js";
import { Icon, IconButton } from "../ui/icon.js";
import { html, useId, useLayoutEffect, useRef } from "../ui/preact.js";
import { capital } from "../ui/words.js";
import { plain, visible } from "../values/visible.js";
import { INPUTS } from "./inputs.js";
import { blank, branches, controlFor, itemSchema, propertySchema } from "./schema.js";
import { Typed } from "./typed.js";

const MOST_ITEMS = 100;

/** What is wrong at `path` and, if it is edited as one piece, anywhere inside it. */
export function problemsAt(problems, path, { inside }) {
  const here = path.join(".");
  const prefix = here && `${here}.`;
  return [...problems].flatMap(([field, problem]) => {
    if (field === here) return [capital(problem)];
    return inside && field.startsWith(prefix) ? [`${field.slice(prefix.length)} ${problem}`] : [];
  });
}

export function FieldProblems({ id, problems }) {
  if (!problems.length) return null;
  return html`<p class="field-problem" id=${id} role="alert">${visible(problems.join("\n"))}</p>`;
}

/** A field's full name, as in "passengers 2 dob". */
const nameOf = (path) => plain(path.map((step) => (typeof step === "number" ? step + 1 : step)).join(" "));

function Small({ children, ...rest }) {
  return html`<button type="button" class="button quiet small" ...${rest}>${children}</button>`;
}

function Field({ label, schema, value, onChange, onRemove, tools, path, form }) {
  const id = useId();
  const name = nameOf(path);
  const options = branches(schema, form.root);
  let [control, branch] = controlFor(options, value);
  if (control === "array" && value.length > MOST_ITEMS) control = "json";
  if (value instanceof Typed && control !== "number") control = "json";
  const nullable = options.some((each) => each.type === "null");
  const unset = value === undefined || (value === null && nullable);
  const Group = !unset && { object: Properties, array: Items }[control];
  const problems = problemsAt(form.problems, path, { inside: !Group });
  const hint = label !== undefined && typeof branch.description === "string" && branch.description;
  const described = [hint && `${id}-hint`, problems.length && `${id}-problem`].filter(Boolean).join(" ");
  const state = { "aria-invalid": problems.length > 0, "aria-describedby": described || undefined };

  return html`
    <div class="field ${Group ? "group" : control} ${label === undefined ? "item" : ""}">
      <div class="field-head">
        <label for=${id}>${label === undefined ? path.at(-1) + 1 : visible(label)}</label>
        ${
          nullable &&
          !unset &&
          html`<${Small} aria-label="Set to null: ${name}" onClick=${() => onChange(null)}>Set to null<//>`
        }
        ${
          onRemove &&
          value !== undefined &&
          !("default" in branch) &&
          html`<${Small} aria-label="Leave out ${name}" onClick=${onRemove}>Leave out<//>`
        }
      </div>
      ${tools}
      <div class="field-body">
        ${hint && html`<p class="hint" id="${id}-hint">${visible(hint)}</p>`}
        ${
          unset
            ? html`
                <div class="unset">
                  <span class="scalar null">${value === null ? "null" : "not set"}</span>
                  <${Small} aria-label="Set ${name}" onClick=${() => onChange(blank(schema, form.root))}>
                    Set
                  <//>
                </div>
              `
            : Group
              ? html`<${Group} ...${{ schema: branch, value, onChange, path, form }} />`
              : html`
                  <${INPUTS[control]}
                    aria-label=${name}
                    ...${{ id, schema: branch, value, onChange, ...state }}
                  />
                `
        }
        <${FieldProblems} id="${id}-problem" problems=${problems} />
      </div>
    </div>
  `;
}

export function Properties({ schema, value, onChange, path, form }) {
  const keys = new Set([...Object.keys(schema.properties), ...Object.keys(value)]);
  const without = (key) => Object.fromEntries(Object.entries(value).filter(([each]) => each !== key));
  const field = (key) => html`
    <${Field}
      key=${key}
      label=${key}
      schema=${propertySchema(schema, key)}
      value=${own(value, key)}
      onChange=${(next) => onChange({ ...value, [key]: next })}
      onRemove=${schema.required?.includes(key) ? null : () => onChange(without(key))}
      path=${[...path, key]}
      form=${form}
    />
  `;
  return html`
    <div class="properties" role="group" aria-label=${nameOf(path) || "Arguments"}>
      ${[...keys].map(field)}
    </div>
  `;
}

function Items({ schema, value, onChange, path, form }) {
  const list = useRef();
  const focusNext = useRef();
  useLayoutEffect(() => {
    const [index, selector] = focusNext.current ?? [];
    if (selector) list.current.children[index]?.querySelector(selector)?.focus();
    focusNext.current = null;
  });

  function move(from, to, direction) {
    if (to < 0 || to >= value.length) return;
    focusNext.current = [to, `:scope > .item-tools > [data-move=${direction}]`];
    onChange(value.with(from, value[to]).with(to, value[from]));
  }
  function add() {
    focusNext.current = [value.length, "input, textarea, select"];
    onChange([...value, blank(itemSchema(schema, value.length), form.root)]);
  }
  function item(each, index) {
    const name = nameOf([...path, index]);
    const mover = (direction, to) => html`
      <${IconButton}
        icon=${direction}
        data-move=${direction}
        label="Move ${name} ${direction}"
        aria-disabled=${to < 0 || to >= value.length}
        onClick=${() => move(index, to, direction)}
      />
    `;
    const tools = html`
      <div class="item-tools">
        ${mover("up", index - 1)}${mover("down", index + 1)}
        <${IconButton}
          icon="cross"
          label="Remove ${name}"
          onClick=${() => onChange(value.toSpliced(index, 1))}
        />
      </div>
    `;
    const change = (next) => onChange(value.with(index, next));
    return html`
      <${Field}
        schema=${itemSchema(schema, index)}
        value=${each}
        onChange=${change}
        path=${[...path, index]}
        ...${{ tools, form }}
      />
    `;
  }

  return html`
    <div class="list" ref=${list} role="group" aria-label=${nameOf(path)}>
      ${value.map(item)}
      <div>
        <${Small} aria-label="Add to ${nameOf(path)}" onClick=${add}>
          <${Icon} name="plus" />
          Add
        <//>
      </div>
    </div>
  `;
}
