// Given only a URL, signs in as an app would. It prints a line of JSON for each thing that
// happens, and calls a tool for each line that it reads.
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import {
  Client,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from "@modelcontextprotocol/client";

const say = (what) => console.log(JSON.stringify(what));
const { promise: cameBack, resolve } = Promise.withResolvers();
const listener = createServer((request, reply) => {
  resolve(new URL(request.url, "http://127.0.0.1").searchParams);
  reply.end("Signed in");
});
await new Promise((listening) => listener.listen(0, "127.0.0.1", listening));

const kept = {};
const redirectUrl = `http://127.0.0.1:${listener.address().port}/callback`;
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "TypeScript client", redirect_uris: [redirectUrl] },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (state) => void (kept.discovery = state),
  invalidateCredentials: (what) => void delete kept[what],
  redirectToAuthorization: (url) => void (kept.signInAt = url.href),
};
const transport = () => new StreamableHTTPClientTransport(new URL(process.argv[2]), { authProvider });
const newClient = () => new Client({ name: "sign-in", version: "1" });

const first = transport();
try {
  await newClient().connect(first);
} catch (error) {
  if (!(error instanceof UnauthorizedError)) throw error;
  say({ signInAt: kept.signInAt });
  await first.finishAuth(await cameBack);
}
const client = newClient();
await client.connect(transport());
for await (const line of createInterface({ input: process.stdin })) {
  try {
    const result = await client.callTool(JSON.parse(line));
    say({ text: result.content[0].text, token: kept.tokens.access_token });
  } catch (error) {
    if (!(error instanceof UnauthorizedError)) throw error;
    say({ signInAt: kept.signInAt });
  }
}
process.exit(0);
