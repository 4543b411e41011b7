// What is wrong with an edit. A problem is a pair: the dotted path of a field, as the server writes it, and a text.

import { isCompound, own, same } from "../data/json.js";
import { html } from "../ui/preact.js";
import { capital } from "../ui/words.js";
import { plain, visible } from "../values/visible.js";
import { asTyped } from "./typed.js";

/** A field's full name, as in "passengers 2 dob". Items are counted from 1. */
export const nameOf = (path) =>
  plain(path.map((step) => (typeof step === "number" ? step + 1 : step)).join(" "));

/** The `path` that a dotted field names inside `value`, and what is `found` there. */
function locate(field, value) {
  const path = [];
  for (const step of field.split(".").filter(Boolean)) {
    path.push(Array.isArray(value) && /^\d+$/.test(step) ? Number(step) : step);
    value = isCompound(value) ? own(value, step) : undefined;
  }
  return { path, found: value };
}

/** A problem as a sentence that names its field inside `value`. */
export const described = ([field, problem], value) => `${nameOf(locate(field, value).path)}: ${problem}`;

/** The problems that were found in `args` as they were then, less those of values that have changed since. */
export function remaining(refusal, now) {
  if (!refusal) return [];
  const [before, after] = [asTyped(refusal.args), asTyped(now)];
  return refusal.problems.filter(([field]) => same(locate(field, before).found, locate(field, after).found));
}

/** What is wrong at `path`, and anywhere `inside` its value if that is edited as one piece. */
export function problemsAt(problems, path, inside) {
  const here = path.join(".");
  const prefix = here && `${here}.`;
  return problems.flatMap(([field, problem]) => {
    if (field === here) return [capital(problem)];
    const isInside = inside !== undefined && field.startsWith(prefix);
    return isInside ? [described([field.slice(prefix.length), problem], asTyped(inside))] : [];
  });
}

export function FieldProblems({ id, problems }) {
  if (!problems.length) return null;
  return html`<p class="field-problem" id=${id} role="alert">${visible(problems.join("\n"))}</p>`;
}
