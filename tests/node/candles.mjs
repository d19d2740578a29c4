// Lists the tools and calls some. Arguments: the revision's mode, the calls, and a URL with a key
// or a command.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [mode, calls, target, ...rest] = process.argv.slice(2);
const transport = target.startsWith("http")
  ? new StreamableHTTPClientTransport(new URL(target), {
      requestInit: { headers: { "X-API-KEY": rest[0] } },
    })
  : new StdioClientTransport({ command: target, args: rest, env: process.env });
const client = new Client({ name: "tests", version: "1" }, { versionNegotiation: { mode } });
await client.connect(transport);

const { tools } = await client.listTools();
const answers = [];
for (const [name, args] of JSON.parse(calls)) {
  const result = await client.callTool({ name, arguments: args });
  answers.push(JSON.parse(result.content[0].text));
}
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), answers }));
await client.close();
