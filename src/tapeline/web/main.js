// The page's frame: signing in, the tabs, and which view the address names.
import { get, session, signIn, signOut } from "./api.js";
import { currentTheme, fill, h } from "./dom.js";
import { link, may, poll, recall, remember, state } from "./state.js";
import { action, toast } from "./ui.js";
import { signInView } from "./views/sign-in.js";

const THEME = "tapeline.theme";
const FIRINGS_MS = 4000;
/** By the name of its module: a view's title and the outline of its icon. */
const VIEWS = {
  chart: ["Chart", "M7 3v4m0 9v5M4.5 7h5v9h-5zM17 2v3m0 7v6M14.5 5h5v7h-5z"],
  scan: ["Scan", "M3 5h18l-7 8v6l-4 2v-8z"],
  runs: ["Runs", "M3 4v16h18M7 15l4-5 3 3 6-7"],
  alerts: ["Alerts", "M4 17h16l-2-3V9a6 6 0 0 0-12 0v5zM10 21h4"],
  paper: ["Paper", "M3 7h18v13H3zM8 7V4h8v3M3 13h18"],
  data: ["Data", "M12 3l9 4-9 4-9-4zM3 12l9 4 9-4M3 17l9 4 9-4"],
  connect: ["Connect", "M9 3v5m6-5v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v4"],
};
let [signedIn, leaving, main] = [];

function icon(outline) {
  const [svg, path] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.ariaHidden = "true";
  path.setAttribute("d", outline);
  return fill(svg, path);
}

function switchTheme() {
  document.documentElement.dataset.theme = currentTheme() === "dark" ? "light" : "dark";
  localStorage.setItem(THEME, currentTheme());
}

function showFrame() {
  main = h("main", { tabindex: -1 });
  const tabs = Object.entries(VIEWS).map(([name, [title, outline]]) =>
    h("a", { href: link(name) }, icon(outline), title),
  );
  const header = h(
    "header",
    h("button.skip", { onclick: () => main.focus() }, "Skip to content"),
    h("span.brand", h("img", { src: "app/icon.svg", alt: "" }), "tapeline"),
    h("nav", { "aria-label": "Views" }, tabs),
    h(".grow"),
    h("span.faint.account", `${state.me.account} · times in UTC`),
    action("Theme", switchTheme, { kind: "quiet" }),
    action("Sign out", signOut, { kind: "quiet" }),
  );
  fill(document.body, header, main, h(".toasts", { role: "status" }));
}

async function showView(takesFocus) {
  const [place, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [asked, id] = place.split("/");
  const name = Object.hasOwn(VIEWS, asked) ? asked : "chart";
  leaving?.abort();
  const { signal } = (leaving = new AbortController());
  const given = { ...Object.fromEntries(new URLSearchParams(query)), ...state.handover };
  state.handover = null;
  for (const tab of document.querySelectorAll("nav a"))
    tab.ariaCurrent = tab.hash === link(name) ? "page" : null;
  document.title = `${VIEWS[name][0]} · tapeline`;
  const { default: view } = await import(`./views/${name}.js`);
  if (signal.aborted) return;
  main.className = `${name}-view`;
  fill(main, h("h1.unseen", VIEWS[name][0]), view({ id, given, signal }));
  scrollTo(0, 0);
  if (takesFocus) main.focus({ preventScroll: true });
}

/** Reads the log without marking anything as read, so no agent misses a firing. */
function announceFirings(signal) {
  let newest;
  const look = async () => {
    const { data } = await get("notifications/recent", { limit: 3 }).catch(() => ({}));
    if (!data) return;
    for (const one of data.toReversed()) if (one.notification_id > newest) toast(one.title, "warn");
    newest = data[0]?.notification_id ?? 0;
  };
  look();
  poll(look, FIRINGS_MS, signal);
}

function showSignIn(problem) {
  for (const each of [signedIn, leaving]) each?.abort();
  state.me = null;
  document.title = "Sign in · tapeline";
  fill(document.body, signInView(start, problem));
}

const codeInAddress = () => new URLSearchParams(location.hash.slice(1)).get("code");

async function start() {
  try {
    const code = codeInAddress();
    if (code) {
      history.replaceState(null, "", location.pathname);
      // A link that was used already does no harm to the session that it opened.
      await signIn(code).catch((error) => session() || Promise.reject(error));
    }
    if (!session()) return showSignIn();
    state.me = await get("me");
  } catch (error) {
    return showSignIn(error.message);
  }
  if (!location.hash && !recall("visited")) history.replaceState(null, "", link("connect"));
  remember("visited", true);
  signedIn?.abort();
  signedIn = new AbortController();
  showFrame();
  if (may("alerts:read")) announceFirings(signedIn.signal);
  await showView(false);
}

if (localStorage.getItem(THEME))
  document.documentElement.dataset.theme = localStorage.getItem(THEME);
addEventListener("hashchange", () => (codeInAddress() || !state.me ? start() : showView(true)));
addEventListener("signedout", () => showSignIn());
start();
