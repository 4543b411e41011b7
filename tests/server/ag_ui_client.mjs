// AG-UI's own client, driven by lines of JSON. Each line is one run, and gets one line back.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { HttpAgent } = createRequire(`${process.argv[2]}/`)("@ag-ui/client");
const tabs = new Map();

for await (const line of createInterface({ input: process.stdin })) {
  const { tab, url, token, threadId, say, ...parameters } = JSON.parse(line);
  if (!tabs.has(tab)) tabs.set(tab, new HttpAgent({ url, threadId, headers: { Authorization: `Bearer ${token}` } }));
  const agent = tabs.get(tab);
  if (say) agent.addMessage({ id: crypto.randomUUID(), role: "user", content: say });
  const events = [];
  await agent.runAgent(parameters, { onEvent: ({ event }) => void events.push(event) });
  console.log(JSON.stringify({ events, messages: agent.messages, interrupts: agent.pendingInterrupts }));
}
