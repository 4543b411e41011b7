// Drives an official TypeScript client. Each line of stdin is a request, and each line of stdout its answer.
import { createInterface } from "node:readline";

const [generation, target] = process.argv.slice(1);
const { url, token, ...command } = JSON.parse(target);
const modules = {
  1: ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"],
  2: ["client", "client/stdio"],
}[generation];
const loaded = await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)));
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign({}, ...loaded);

const client = new Client({ name: "typescript", version: "1" }, { versionNegotiation: { mode: "auto" } });
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
await client.connect(
  url ? new StreamableHTTPClientTransport(new URL(url), { requestInit }) : new StdioClientTransport(command),
);
console.log(JSON.stringify((await client.listTools()).tools.map((tool) => tool.name)));

for await (const line of createInterface({ input: process.stdin })) {
  const { timeout, ...call } = JSON.parse(line);
  const rest = generation === "1" ? [undefined, { timeout }] : [{ timeout }];
  console.log(JSON.stringify(await client.callTool(call, ...rest).catch((error) => ({ error: error.message }))));
}
await client.close();
