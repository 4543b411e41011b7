// Reading a JSON Schema just far enough to draw a form. Whether an edit is valid is for the server to say.

import { asText, own, typeOf } from "../data/json.js";
import { Typed } from "./typed.js";

const MOST_HOPS = 8;
const MASK = /^\[masked:[0-9a-f]{8}\]$/;

function follow(reference, root) {
  const keys = reference.split("/").slice(1);
  return keys.reduce((node, key) => node?.[key.replaceAll("~1", "/").replaceAll("~0", "~")], root);
}

/** The plain schemas that a value may match, with references followed and unions spread out. */
export function branches(schema, root, hops = 0) {
  if (typeOf(schema) !== "object" || hops > MOST_HOPS) return [{}];
  const { $ref, allOf, anyOf, oneOf, ...rest } = schema;
  const inner = $ref ? [follow($ref, root)] : (anyOf ?? oneOf ?? (allOf?.length === 1 ? allOf : null));
  if (inner)
    return inner.flatMap((each) => branches(each, root, hops + 1)).map((each) => ({ ...each, ...rest }));
  if ("const" in rest) rest.enum = [rest.const];
  return [rest.type].flat().map((type) => ({ ...rest, type: type ?? (rest.properties && "object") }));
}

const readsAsNumber = (value) => value instanceof Typed || !new Typed("number", asText(value ?? 0)).problem;

/** The control that edits `value`, and the branch that it does so by. What no control fits is edited as JSON. */
export function controlFor(options, value) {
  const real = options.filter((each) => each.type !== "null");
  const [first = {}] = real;
  const isNumber = (each) => ["integer", "number"].includes(each.type);
  // A mask is text even where it stands for a number or a choice. As JSON, either can be typed over it.
  const isText = real.length === 1 && first.type === "string" && !first.enum;
  const isMask = typeof value === "string" && MASK.test(value);
  if ((isMask && !isText) || (value instanceof Typed && value.kind === "json")) return ["json", first];
  if (real.length && real.every((each) => each.enum)) {
    return ["choice", { ...first, enum: real.flatMap((each) => each.enum) }];
  }
  // A Decimal takes a number or a string, and is shown as a string.
  const isDecimal =
    real.length === 2 && ["number", "string"].every((type) => real.some((each) => each.type === type));
  if ((real.length && real.every(isNumber)) || (isDecimal && readsAsNumber(value)))
    return ["number", real.find((each) => each.type === "number") ?? first];
  const fits = real.length === 1 && first.type === typeOf(value);
  const shapeless = first.type === "object" && !first.properties;
  return [fits && !shapeless ? first.type : "json", first];
}

export function propertySchema(schema, key) {
  return own(schema.properties, key) ?? schema.additionalProperties;
}

export const itemSchema = (schema, index) => schema.prefixItems?.[index] ?? schema.items;

/** A value to start from, for a field or an item that a reviewer adds. */
export function blank(schema, root, depth = 0) {
  const options = branches(schema, root);
  const first = options.find((each) => each.type !== "null");
  if (!first || depth > MOST_HOPS) return null;
  if ((first.default ?? null) !== null) return first.default;
  if (first.enum) return first.enum[0];
  if (first.type !== "object") return { array: [], boolean: false, integer: 0, number: 0 }[first.type] ?? "";
  const required = first.required ?? [];
  return Object.fromEntries(required.map((key) => [key, blank(first.properties?.[key], root, depth + 1)]));
}
