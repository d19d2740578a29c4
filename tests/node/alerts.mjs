// Subscribes, sets an alert that fires at once, and prints what is pushed. Arguments: the
// revision's mode, and a URL with a key or a command.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [mode, target, ...rest] = process.argv.slice(2);
const transport = target.startsWith("http")
  ? new StreamableHTTPClientTransport(new URL(target), {
      requestInit: { headers: { Authorization: `Bearer ${rest[0]}` } },
    })
  : new StdioClientTransport({ command: target, args: rest, env: process.env });
const client = new Client({ name: "tests", version: "1" }, { versionNegotiation: { mode } });
const awaited = mode === "legacy" ? "alert_triggered" : "resources/updated";
const pushed = new Promise((resolve) => {
  client.fallbackNotificationHandler = async (notification) => {
    if (notification.method === `notifications/${awaited}`) resolve(notification);
  };
});
await client.connect(transport);

const call = async (name, args) =>
  JSON.parse((await client.callTool({ name, arguments: args })).content[0].text);
await call("subscribe_notifications", { symbols: ["BTCUSDT"], alert_types: ["price_above"] });
if (mode !== "legacy") await client.listen({ resourceSubscriptions: ["tapeline://notifications"] });
await call("set_alert", { symbol: "ETHUSDT", condition: { price_above: 1 } });
const answer = await call("set_alert", { symbol: "BTCUSDT", condition: { price_above: 1 } });
console.log(JSON.stringify({ answer, pushed: await pushed }));
await client.close();
