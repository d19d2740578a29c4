// Connecting an AI app, and everything that holds access: apps, sessions and keys.
import { all, get, path, post, remove, serverUrl, session } from "../api.js";
import { choices, fill, h } from "../dom.js";
import { badge, time } from "../format.js";
import { link, state } from "../state.js";
import {
  action,
  card,
  check,
  columns,
  copyable,
  field,
  form,
  hint,
  input,
  loaded,
  more,
  notes,
  secret,
  table,
} from "../ui.js";

const INSTALLED = {
  claude: "Claude Code",
  "claude-desktop": "Claude Desktop",
  cursor: "Cursor",
  codex: "Codex",
  vscode: "VS Code",
};
const HOSTED = { "claude-ai": "claude.ai", chatgpt: "ChatGPT" };
const MENUS = {
  "claude-ai": "In claude.ai, open Settings, Connectors, Add custom connector, and enter:",
  chatgpt: "In ChatGPT, turn on developer mode, open Settings, Connectors, Create, and enter:",
};
const FIRST_QUESTION =
  "Chart BTCUSDT, test buying when the RSI falls under 30, and alert me the next time it does.";

export default function connectView({ signal }) {
  const live = { everyMs: 3000, signal };
  const arrivals = h(".stack", { role: "status" });
  const [noteApps, noteKeys] = [
    newcomers(
      (app) => app.kind === "app" && arrivals.append(h("p.up", `✓ ${app.name} is connected.`)),
    ),
    newcomers((key) => arrivals.append(h("p.up", `✓ The key ${key.name} is ready.`))),
  ];
  const revoking = (route, name, question) => {
    const revoke = () => remove(route).then(() => Promise.all([apps.refresh(), keys.refresh()]));
    return action("Revoke", revoke, { about: name, ask: question });
  };
  const apps = loaded(
    () => all("apps").then(noteApps),
    (rows) => appTable(rows, revoking),
    live,
  );
  const keys = loaded(
    () => all("keys").then(noteKeys),
    (rows) => keyTable(rows, revoking),
    live,
  );
  return columns(
    card("Connect your AI app", steps(arrivals, keys.refresh)),
    card("Connected apps and sessions", apps),
    card("API keys", keys, more("New key", newKey(keys.refresh))),
  );
}

/** Passes a list through, and tells of each row that was not in it when the view opened. */
function newcomers(tell) {
  let known;
  return (rows) => {
    if (known) rows.filter((one) => !known.has(one.id)).forEach(tell);
    known = new Set([...(known ?? []), ...rows.map((one) => one.id)]);
    return rows;
  };
}

function steps(arrivals, onKey) {
  const setup = h(".stack");
  let [app, isDemo] = ["claude", false];
  const show = () =>
    fill(
      setup,
      app in INSTALLED
        ? installing(app, isDemo, onKey)
        : app in HOSTED
          ? approving(app)
          : byHand("my-app", onKey),
    );
  const apps = choices(
    "App",
    { ...INSTALLED, ...HOSTED, other: "Another" },
    app,
    (chosen) => ((app = chosen), show()),
  );
  get("status").then(
    ({ server }) => (isDemo = server.simulated) && show(),
    () => {},
  );
  show();
  const step = (heading, ...children) => h("li", h(".stack", h("strong", heading), children));
  return h(
    "ol.steps",
    step("Choose the app", apps),
    step("Give it this server", setup, arrivals),
    step(
      "Ask it something",
      copyable(FIRST_QUESTION),
      hint(
        "What it does shows under ",
        h("a", { href: link("runs") }, "Runs"),
        " and ",
        h("a", { href: link("alerts") }, "Alerts"),
        ". Or go on to the ",
        h("a", { href: link("chart") }, "chart"),
        ".",
      ),
    ),
  );
}

function installing(app, isDemo, onKey) {
  return [
    h("p", `Run this on the server's computer, then restart ${INSTALLED[app]}:`),
    copyable(`tapeline mcp install ${app} --url ${serverUrl()}${isDemo ? " --demo" : ""} --write`),
    more("The app is on another computer", byHand(app, onKey)),
  ];
}

function byHand(name, onKey) {
  const header = h(".stack");
  const makeKey = async () => {
    const { key } = await post("keys", { name, scopes: state.me.scopes });
    fill(header, secret("The key in this header", `Authorization: Bearer ${key}`));
    await onKey();
  };
  fill(header, action("Make a key for it", makeKey));
  return [
    h("p", "Add an MCP server over HTTP at this address, with a key as its header:"),
    copyable(`${serverUrl()}/mcp`),
    header,
  ];
}

function approving(app) {
  const code = h(".stack");
  const makeCode = async () =>
    fill(
      code,
      copyable((await post("auth/codes", {})).code),
      hint("It works once, for 10 minutes."),
    );
  const unreachable = `${HOSTED[app]} needs a public HTTPS address. Put the server behind a tunnel or a proxy, start it with --public-url, and open this page there.`;
  return [
    location.protocol !== "https:" && notes([unreachable]),
    h("p", MENUS[app]),
    copyable(`${serverUrl()}/mcp`),
    h("p", "Paste a one-time code on the sign-in page that opens, and choose what the app may do."),
    action("Get a code", makeCode),
    code,
  ];
}

const scopeList = ({ scopes }) =>
  h(
    ".wrap.faint",
    state.me.scopes.every((one) => scopes.includes(one)) ? "All that you may" : scopes.join(", "),
  );

function appTable(apps, revoking) {
  return table(apps, {
    Name: (app) =>
      h(
        ".wrap",
        app.name,
        " ",
        badge(app.id === session()?.id ? "this browser" : app.kind),
        app.redirect_uri && hint(app.redirect_uri),
        hint(time(app.created_at)),
      ),
    May: scopeList,
    _Actions: (app) => revoking(path`apps/${app.id}`, app.name, `End the access of ${app.name}?`),
  });
}

function keyTable(keys, revoking) {
  const cells = {
    Name: (key) => h(".wrap", key.name, hint(time(key.created_at))),
    May: scopeList,
    _Actions: (key) =>
      revoking(
        path`keys/${key.id}`,
        key.name,
        `Revoke ${key.name}, and the apps and sessions that it approved?`,
      ),
  };
  return table(
    keys.filter((key) => !key.revoked_at),
    cells,
    "No keys.",
  );
}

function newKey(onKey) {
  async function create({ name, ...ticked }, element) {
    const { key } = await post("keys", {
      name,
      scopes: Object.keys(ticked).filter((scope) => ticked[scope]),
    });
    element.reset();
    await onKey();
    return secret("The key", key);
  }
  return form(
    "Create key",
    create,
    field("Name", input("name", { required: true })),
    h(
      ".checks",
      state.me.scopes.map((scope) => check(scope, scope, true)),
    ),
  );
}
