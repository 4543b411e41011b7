/** Refunds an order once a person has approved it. Run it twice with the same ticket, and it still pays once. */

import { appendFile } from "node:fs/promises";
import { gated, Refused } from "./sayso.ts";

const [ticket = "ticket-41"] = process.argv.slice(2);
const gate = {
  url: process.env.SAYSO_URL ?? "http://127.0.0.1:8000",
  token: process.env.SAYSO_TOKEN ?? "",
  agent: "support",
};

async function refund({ order, amount }: { order: string; amount: number }): Promise<string> {
  await appendFile("refunds.txt", `${order} ${amount}\n`);
  return `Refunded ${amount}.`;
}

const proposal = {
  name: "refund",
  args: { order: "A-7", amount: 500 },
  thread: ticket,
  key: "refund",
  request: "Refund order A-7",
  description: "Refund part of an order.",
  schema: {
    type: "object",
    properties: { order: { type: "string" }, amount: { type: "integer", minimum: 1 } },
    required: ["order", "amount"],
  },
};

try {
  console.log(await gated(gate, proposal, refund));
} catch (error) {
  if (!(error instanceof Refused)) throw error;
  console.log(`No refund. It was ${error.message}`);
}
