// A draft is the arguments with some values replaced by what is being typed for them.

import { isCompound, parse } from "../data/json.js";

function readNumber(text, { whole }) {
  const [, sign, digits, fraction = "", exponent = ""] =
    text.trim().match(/^([+-]?)(\d*)(\.\d+)?(e[+-]?\d+)?$/i) ?? [];
  if (whole && (!digits || fraction || exponent)) return { problem: "Enter a whole number, such as 1200." };
  if (!digits && !fraction) return { problem: "Enter a number, such as 1200 or 0.5." };
  return { value: parse((sign === "-" ? "-" : "") + BigInt(digits) + fraction + exponent) };
}

/** How each kind of field reads its text. A `numeral` is a number that is sent as a string, as a Decimal is. */
const READERS = {
  integer: (text) => readNumber(text, { whole: true }),
  number: (text) => readNumber(text, { whole: false }),
  numeral(text) {
    const { value, problem } = readNumber(text, { whole: false });
    return { value: JSON.stringify(value), problem };
  },
  json(text) {
    try {
      return { value: parse(text) };
    } catch (error) {
      return { problem: `This is not JSON: ${error.message}` };
    }
  },
};

/** The text in a field, with either the `value` that it stands for or the `problem` with it. */
export class Typed {
  constructor(kind, text) {
    const { value, problem } = READERS[kind](text);
    this.kind = kind;
    this.text = text;
    this.value = value;
    this.problem = problem;
  }
}

/** A copy of a draft with `replace(typed, path)` in place of each `Typed`. */
function replaceTyped(draft, replace, path = []) {
  if (draft instanceof Typed) return replace(draft, path);
  if (!isCompound(draft)) return draft;
  const inner = (value, key) => replaceTyped(value, replace, [...path, key]);
  if (Array.isArray(draft)) return draft.map(inner);
  return Object.fromEntries(Object.entries(draft).map(([key, value]) => [key, inner(value, key)]));
}

/** The plain `value` of a draft, and its `problems`: pairs of a dotted path, as the server writes it, and a text. */
export function settle(draft) {
  const problems = [];
  const value = replaceTyped(draft, (typed, path) => {
    if (typed.problem) problems.push([path.join("."), typed.problem]);
    return typed.value;
  });
  return { value, problems };
}

/** The plain value of a draft, with the text itself wherever that could not be read. */
export const asTyped = (draft) => replaceTyped(draft, ({ text, value, problem }) => (problem ? text : value));

/** Writes a Map of drafts as text, and reads it back. Each `Typed` is listed apart, with its path. */
export const DRAFTS_AS_TEXT = {
  stringify(drafts) {
    const typed = [];
    const entries = replaceTyped([...drafts], ({ kind, text }, path) => typed.push({ kind, text, path }));
    return JSON.stringify({ entries, typed });
  },
  parse(stored) {
    const { entries, typed } = parse(stored);
    for (const { kind, text, path } of typed) {
      path.slice(0, -1).reduce((value, key) => value[key], entries)[path.at(-1)] = new Typed(kind, text);
    }
    return new Map(entries);
  },
};
