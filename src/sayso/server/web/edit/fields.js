// The form for a value, made from its schema. `form` holds the `root` schema and the `problems`.

import { own } from "../data/json.js";
import { FIELD } from "../ui/focus.js";
import { Icon, IconButton } from "../ui/icon.js";
import { html, useId, useLayoutEffect, useRef } from "../ui/preact.js";
import { visible } from "../values/visible.js";
import { INPUTS } from "./inputs.js";
import { FieldProblems, nameOf, problemsAt } from "./problems.js";
import { blank, branches, controlFor, itemSchema, propertySchema } from "./schema.js";

const MOST_ITEMS = 100;

function Small({ children, ...rest }) {
  return html`<button type="button" class="button quiet small" ...${rest}>${children}</button>`;
}

function Field({ label, schema, value, onChange, onRemove, tools, path, form }) {
  const id = useId();
  const name = nameOf(path);
  const options = branches(schema, form.root);
  let [control, branch] = controlFor(options, value);
  if (control === "array" && value.length > MOST_ITEMS) control = "json";
  const nullable = options.some((each) => each.type === "null");
  const unset = value === undefined || (value === null && nullable);
  const Group = !unset && { object: Properties, array: Items }[control];
  const problems = problemsAt(form.problems, path, Group ? undefined : value);
  const hint = label !== undefined && typeof branch.description === "string" && branch.description;
  const described = [hint && `${id}-hint`, problems.length && `${id}-problem`].filter(Boolean).join(" ");
  const state = { "aria-invalid": problems.length > 0, "aria-describedby": described || undefined };

  // Whoever presses Set is about to type.
  const field = useRef(null);
  const justSet = useRef(false);
  useLayoutEffect(() => {
    if (justSet.current) field.current.querySelector(FIELD)?.focus();
    justSet.current = false;
  }, [unset]);
  function set() {
    justSet.current = true;
    onChange(blank(schema, form.root));
  }

  return html`
    <div class="field ${Group ? "group" : control} ${label === undefined ? "item" : ""}" ref=${field} tabindex="-1">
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
                  <${Small} aria-label="Set ${name}" onClick=${set}>Set<//>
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
  const list = useRef(null);
  const focusNext = useRef(null);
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
  function remove(index) {
    list.current.focus({ preventScroll: true }); // the pressed button is about to become the next item's
    onChange(value.toSpliced(index, 1));
  }
  function add() {
    focusNext.current = [value.length, FIELD];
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
        <${IconButton} icon="cross" label="Remove ${name}" onClick=${() => remove(index)} />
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
    <div class="list" ref=${list} tabindex="-1" role="group" aria-label=${nameOf(path)}>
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
