// A draft is the arguments with some values replaced by what is being typed for them.

import { isCompound, parse } from "../data/json.js";

/** The text in a field, with either the `value` that it stands for or the `problem` with it. */
export class Typed {
  constructor(text, outcome) {
    Object.assign(this, { text }, outcome);
  }
}

export function typedNumber(text, { whole }) {
  const [, sign, digits, fraction = "", exponent = ""] =
    text.trim().match(/^([+-]?)(\d*)(\.\d+)?(e[+-]?\d+)?$/i) ?? [];
  if (whole && (!digits || fraction || exponent))
    return new Typed(text, { problem: "Enter a whole number, such as 1200." });
  if (!digits && !fraction) return new Typed(text, { problem: "Enter a number, such as 1200 or 0.5." });
  const source = (sign === "-" ? "-" : "") + BigInt(digits) + fraction + exponent;
  return new Typed(text, { value: parse(source) });
}

export function typedJson(text) {
  try {
    return new Typed(text, { value: parse(text) });
  } catch (error) {
    return new Typed(text, { problem: `This is not JSON: ${error.message}` });
  }
}

/** The plain value of a draft. Its problems are put in `problems`, keyed by dotted path as the server's are. */
export function settle(draft, problems, path = []) {
  if (draft instanceof Typed) {
    if (draft.problem) problems.set(path.join("."), draft.problem);
    return draft.value;
  }
  if (!isCompound(draft)) return draft;
  const entries = Object.entries(draft).map(([key, value]) => [key, settle(value, problems, [...path, key])]);
  return Array.isArray(draft) ? entries.map(([, value]) => value) : Object.fromEntries(entries);
}
