// JSON in which every number keeps its digits: 9007199254740993 is not rounded, and 2.0 does not become 2.

export const keepsNumbers = "rawJSON" in JSON;

/** A number that JavaScript would write differently from how it came. */
class Exact {
  constructor(source) {
    this.source = source;
  }
  toJSON() {
    return JSON.rawJSON(this.source);
  }
  valueOf() {
    return Number(this.source);
  }
}

export function parse(text) {
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? new Exact(source) : value,
  );
}

/** One of null, boolean, number, string, array and object. */
export function typeOf(value) {
  if (value === null) return "null";
  if (value instanceof Exact) return "number";
  return Array.isArray(value) ? "array" : typeof value;
}

export const isCompound = (value) => ["array", "object"].includes(typeOf(value));

/** Whether it is a list or an object with something in it. */
export const hasAny = (value) => isCompound(value) && Object.keys(value).length > 0;

/** An object's own entry. Keys come from models, and may be such as "constructor". */
export const own = (object, key) => (Object.hasOwn(object, key) ? object[key] : undefined);

/** Whether two values are equal, whatever the order of their keys. */
export function same(one, other) {
  if (typeOf(one) !== typeOf(other)) return false;
  if (!isCompound(one)) return JSON.stringify(one) === JSON.stringify(other);
  const keys = Object.keys(one);
  return keys.length === Object.keys(other).length && keys.every((key) => same(one[key], own(other, key)));
}

/** A value on one line, with strings in quotes. */
export function spell(value) {
  if (!isCompound(value)) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(spell).join(", ")}]`;
  return `{${spellEntries(value)}}`;
}

export function spellEntries(object) {
  const name = (key) => (/^[\w-]+$/.test(key) ? key : JSON.stringify(key));
  return Object.entries(object)
    .map(([key, value]) => `${name(key)}: ${spell(value)}`)
    .join(", ");
}

export const asText = (value) => (typeof value === "string" ? value : spell(value));
