// A call that runs a command or changes a file, laid out as a programmer would read it. No argument is left out.

import { hasAny, spell } from "../data/json.js";
import { html } from "../ui/preact.js";
import { Code } from "../values/code.js";
import { Scalar, Value } from "../values/value.js";
import { visible } from "../values/visible.js";
import { Part } from "./part.js";

// The names that Claude Code, Codex, Gemini CLI and the MCP filesystem server use.
const PATHS = ["file_path", "path", "notebook_path"];
const FOLDERS = ["dir_path", "workdir", "cwd", "directory"];
const WHOLE_TEXTS = ["content", "new_source"];
const EDITS = ["old_string", "oldText", "edits"];
const PATCH = /^\s*(\*\*\* Begin Patch|diff |--- |Index: ).*\n/;

/** The commands and paths that made the call pause, each with its place in the arguments. */
export const partsOf = (pause) => pause.reasons.flatMap((reason) => reason.detail.parts ?? []);

/** How an argument is drawn: as a "command", a "patch", a "file" or, with `null`, as any other value. */
function lookOf(pause, key) {
  const { name, args } = pause.shown;
  const value = args[key];
  const isText = typeof value === "string";
  if (name === "apply_patch") return isText && PATCH.test(value) ? "patch" : null;
  if (key === "command" || partsOf(pause).some((part) => part.argument === key && part.patterns.length))
    return isText || (Array.isArray(value) && value.every((word) => typeof word === "string"))
      ? "command"
      : null;
  if (isText && WHOLE_TEXTS.includes(key) && PATHS.some((path) => path in args)) return "file";
  return isText && PATCH.test(value) ? "patch" : null;
}

const looksOf = (pause) =>
  pause.call.kind === "tool" ? Object.keys(pause.shown.args).map((key) => [key, lookOf(pause, key)]) : [];

export const hasCommand = (pause) => looksOf(pause).some(([, look]) => look === "command");

export const isCode = (pause) => looksOf(pause).some(([key, look]) => look || EDITS.includes(key));

/** Where the call runs. Its own arguments may name another folder than its caller's. */
export function Folder({ pause: { call, shown } }) {
  if (!call.external?.cwd) return null;
  const named = (key) => shown.args[key] && html`<${Scalar} value=${shown.args[key]} /> (${key}), from${" "}`;
  return html`
    <${Part} label="Folder"><p>${FOLDERS.map(named)}<${Scalar} value=${call.external.cwd} /></p><//>
  `;
}

function CodeArgument({ pause, name, look }) {
  const value = pause.shown.args[name];
  const parts = partsOf(pause).filter((part) => part.argument === name);
  // A list of words stays a list, since joining them would change what a shell makes of it.
  const isList = Array.isArray(value);
  const whys = parts.filter((part) => part.why).map(({ text, why }) => `${text}: ${why}`);
  return html`
    <${Part} label=${look === "patch" && name === "command" ? "Patch" : visible(name)} wide>
      <${Code} text=${isList ? spell(value) : value} look=${look} marks=${isList ? [] : parts} />
      ${[...new Set(whys)].map((why) => html`<p class="hint">${visible(why)}</p>`)}
      ${name === "content" && html`<p class="hint">This is the whole text. What it would replace is not known here.</p>`}
    <//>
  `;
}

export function CodeArguments({ pause }) {
  const looks = looksOf(pause);
  const rest = Object.fromEntries(
    looks.flatMap(([key, look]) => (look ? [] : [[key, pause.shown.args[key]]])),
  );
  const others =
    hasAny(rest) && html`<${Part} label="Arguments"><${Value} value=${rest} schema=${pause.schema} /><//>`;
  const code = looks.map(([name, look]) => look && html`<${CodeArgument} ...${{ pause, name, look }} />`);
  const folder = html`<${Folder} pause=${pause} />`;
  return hasCommand(pause) ? [code, folder, others] : [folder, others, code];
}
