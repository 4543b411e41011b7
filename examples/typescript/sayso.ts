/** A client of sayso's /api/calls, with nothing but fetch. Every request here is safe to send twice. */

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const CLAIM_SECONDS = 15;
const TRIES = 8;

export interface Gate {
  url: string;
  token: string;
  agent: string;
}

export interface Proposal<Args> {
  name: string;
  args: Args;
  /** The same key in the same thread always means the same call, so a program that starts again repeats nothing. */
  key: string;
  thread?: string;
  schema?: object;
  description?: string;
  request?: string;
}

interface Call {
  id: string;
  status: string;
  result: unknown;
  message: string | null;
  ended_at: string | null;
}

/** The call has ended without a result: it was rejected, denied or aborted, it expired, or it failed earlier. */
export class Refused extends Error {}

/** Run `tool` once sayso lets it, with the arguments that were approved, and give its result. */
export async function gated<Args>(
  gate: Gate,
  proposal: Proposal<Args>,
  tool: (args: Args) => Promise<unknown>,
): Promise<unknown> {
  let call: Call = await json(send(gate, "", { agent: gate.agent, ...proposal }));
  while (!call.ended_at) {
    if (call.status === "approved") {
      const claim = randomUUID();
      const claimed = await send(gate, `/${call.id}/claim`, { claim, seconds: CLAIM_SECONDS });
      if (claimed.status !== 409) return run(gate, call.id, claim, tool, (await json(claimed)).args);
    } else if (call.status === "running") {
      await sleep(200); // another copy of this program has the claim
    }
    call = await json(send(gate, `/${call.id}?wait=30`));
  }
  if (call.status === "done" || call.status === "answered") return call.result;
  throw new Refused(`${call.status}: ${call.message ?? call.result ?? "no reason was given"}`);
}

async function run<Args>(gate: Gate, id: string, claim: string, tool: (args: Args) => Promise<unknown>, args: Args) {
  const renew = () => send(gate, `/${id}/renew`, { claim, seconds: CLAIM_SECONDS }).catch(console.error);
  const renewing = setInterval(renew, (CLAIM_SECONDS * 1000) / 5);
  const report = (outcome: object) =>
    json(send(gate, `/${id}/result`, { claim, ...outcome })).finally(() => clearInterval(renewing));
  let result: unknown;
  try {
    result = await tool(args);
  } catch (error) {
    // After a timeout the effect may have happened, and then a person has to find out.
    const timedOut = error instanceof Error && error.name === "TimeoutError";
    await report(timedOut ? { unknown: String(error), timed_out: true } : { error: String(error) });
    throw error;
  }
  await report({ result: result ?? null });
  return result;
}

/** Send a request again while its answer is lost, the server is away, or it asks for a wait. */
async function send(gate: Gate, path: string, body?: object): Promise<Response> {
  const request = {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${gate.token}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
  };
  for (let attempt = 1; ; attempt++) {
    let seconds = 2 ** attempt / 10;
    try {
      const response = await fetch(`${gate.url}/api/calls${path}`, request);
      if (attempt === TRIES || (response.status !== 429 && response.status < 500)) return response;
      seconds = Number(response.headers.get("Retry-After") ?? seconds);
    } catch (error) {
      if (attempt === TRIES) throw error;
    }
    await sleep(seconds * 1000);
  }
}

async function json(answer: Response | Promise<Response>): Promise<any> {
  const response = await answer;
  const body: any = await response.json();
  if (!response.ok) throw new Error(body.error.message);
  return body;
}
