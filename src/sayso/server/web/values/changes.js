// What differs between two values, as before and after.

import { hasAny, isCompound, own, same, spell, typeOf } from "../data/json.js";
import { html } from "../ui/preact.js";
import { Diff } from "./diff.js";
import { isLongText, Scalar } from "./value.js";
import { visible, visibleJson } from "./visible.js";

/** Whether a list's objects were changed where they stand, and not added, removed or moved. */
function changedInPlace(before, after) {
  const stays = (item, index) => same(item, before[index]) || !before.some((other) => same(item, other));
  return before.length === after.length && after.every(isCompound) && after.every(stays);
}

function differences(before, after, path = []) {
  if (same(before, after)) return [];
  const type = typeOf(before) === typeOf(after) && typeOf(before);
  if (type !== "object" && !(type === "array" && changedInPlace(before, after)))
    return [{ path, before, after }];
  const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
  const step = (key) => (type === "array" ? `#${+key + 1}` : key);
  return [...keys].flatMap((key) => differences(own(before, key), own(after, key), [...path, step(key)]));
}

/** Both sides as lines of one form, so that a change of type cannot pass unseen. */
function asLines(sides) {
  const all = (test) => sides.every((side) => side === undefined || test(side));
  if (all((side) => typeof side === "string")) return sides.map((side) => side ?? "");
  if (!all(Array.isArray)) return sides.map((side) => (side === undefined ? "" : visibleJson(side)));
  const texts = all((side) => side.every((item) => typeof item === "string"));
  return sides.map((side = []) => (texts ? side : side.map(spell)));
}

function differInSpacing(before, after) {
  const [one, other] = [before, after].map((side) => typeof side === "string" && side.replace(/\s/g, ""));
  return Boolean(one) && one === other;
}

function Change({ path, before, after }) {
  const name = html`<dt>${visible(path.join(" › "))}</dt>`;
  if ([before, after].some((side) => isLongText(side) || hasAny(side)) || differInSpacing(before, after)) {
    const [old, fresh] = asLines([before, after]);
    return html`
      <div class="entry wide">
        ${name}
        <dd><${Diff} before=${old} after=${fresh} /></dd>
      </div>
    `;
  }
  const side = (value) => (value === undefined ? html`<i>not set</i>` : html`<${Scalar} value=${value} />`);
  return html`
    <div class="entry">
      ${name}
      <dd class="change">
        <del>${side(before)}</del>
        <span role="img" aria-label="becomes">→</span>
        <ins>${side(after)}</ins>
      </dd>
    </div>
  `;
}

function List({ found }) {
  return html`
    <dl class="entries changes">
      ${found.map((each) => html`<${Change} ...${each} />`)}
    </dl>
  `;
}

export const Changes = ({ before, after }) => html`<${List} found=${differences(before, after)} />`;

export const sameAction = (one, other) => one.name === other.name && same(one.args, other.args);

/** The changes from one call's name and arguments to another's. Only a hand-over's name can change. */
export function ActionChanges({ before, after }) {
  const found = [
    ...differences(before.name, after.name, ["worker"]),
    ...differences(before.args, after.args),
  ];
  return html`<${List} found=${found} />`;
}
