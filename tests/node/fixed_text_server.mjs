// The TypeScript SDK at its fastest: one low-level server and transport for all requests, JSON
// replies, no credential, and a text that is already in memory. Prints its URL.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { NodeStreamableHTTPServerTransport } from "@modelcontextprotocol/node";
import { Server } from "@modelcontextprotocol/server";

const text = readFileSync(process.argv[2], "utf8");
const server = new Server({ name: "peer", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler("tools/call", () => ({ content: [{ type: "text", text }] }));
const transport = new NodeStreamableHTTPServerTransport({
  sessionIdGenerator: () => "one",
  enableJsonResponse: true,
});
await server.connect(transport);

const http = createServer((request, response) => {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    request.rawHeaders.push("mcp-session-id", "one");
    request.headers["mcp-session-id"] = "one";
    transport.handleRequest(request, response, JSON.parse(Buffer.concat(chunks)));
  });
});
http.keepAliveTimeout = 600_000;
http.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${http.address().port}/mcp`));
