// A host of MCP Apps: the official AppBridge and client, with the App in a sandboxed frame.
// Arguments: the MCP URL and a key. It prints the URL of its page, whose query has the tool's
// `arguments`, and `plain` for a host that lets an App read nothing.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import {
  AppBridge,
  getToolUiResourceUri,
  RESOURCE_MIME_TYPE,
} from "@modelcontextprotocol/ext-apps/app-bridge";

// What the specification gives an App that asks for no domains. The frame inherits it, so the
// page's own connections are added.
const POLICY =
  "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; " +
  "connect-src 'self'";
const PAGE = `<!doctype html><meta name="viewport" content="width=device-width">
<body style="margin: 0"><iframe sandbox="allow-scripts" style="width: 100%; border: 0"></iframe>
<script>
  const frame = document.querySelector("iframe");
  let sent = Promise.resolve();
  onmessage = ({ data }) => {
    sent = sent.then(() => fetch("/up", { method: "POST", body: JSON.stringify(data) }));
  };
  new EventSource("/down" + location.search).onmessage = ({ data }) => {
    const { html, height, message } = JSON.parse(data);
    if (html) frame.srcdoc = html;
    if (height) frame.height = height;
    if (message) frame.contentWindow.postMessage(message, "*");
  };
</script>`;

const [url, key] = process.argv.slice(2);
const client = new Client({ name: "tests", version: "1" });
const requestInit = { headers: { "X-API-KEY": key } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
const tool = (await client.listTools()).tools.find(({ name }) => name === "generate_chart");
const [app] = (await client.readResource({ uri: getToolUiResourceUri(tool) })).contents;
if (app.mimeType !== RESOURCE_MIME_TYPE) throw new Error(`Not an App: ${app.mimeType}`);
let bridge, transport;

async function open(query, push) {
  const isPlain = query.has("plain");
  const capabilities = isPlain ? {} : { serverTools: {}, serverResources: {} };
  const hostContext = { theme: "dark" };
  const info = { name: "tests", version: "1" };
  const own = new AppBridge(isPlain ? null : client, info, capabilities, { hostContext });
  own.onsizechange = push;
  own.oninitialized = async () => {
    const call = { name: tool.name, arguments: JSON.parse(query.get("arguments")) };
    await own.sendToolInput({ arguments: call.arguments });
    await own.sendToolResult(await client.callTool(call));
  };
  bridge = own;
  transport = { async start() {}, async close() {}, send: async (message) => push({ message }) };
  await own.connect(transport);
  push({ html: app.text });
}

const server = createServer(async (request, reply) => {
  const { pathname, searchParams } = new URL(request.url, "http://host");
  if (pathname === "/down") {
    reply.writeHead(200, { "content-type": "text/event-stream" });
    return open(searchParams, (data) => void reply.write(`data: ${JSON.stringify(data)}\n\n`));
  }
  if (pathname === "/up") transport.onmessage(await json(request));
  if (pathname === "/light") bridge.setHostContext({ theme: "light" });
  if (pathname === "/teardown") await bridge.teardownResource({});
  reply.writeHead(200, { "content-type": "text/html", "content-security-policy": POLICY });
  reply.end(pathname === "/" ? PAGE : "");
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
