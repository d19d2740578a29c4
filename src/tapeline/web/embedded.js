// The MCP App: shows a generate_chart call. It has no credential, and reads through its host.
import { Chart } from "./chart/chart.js";
import { choices, fill, h } from "./dom.js";

const PROTOCOL_VERSION = "2026-01-26";
const METHOD_NOT_FOUND = -32601;
const LIVE_MS = 5000;
const waiting = new Map();
let lastId = 0;
let asked,
  hostCapabilities,
  turn = 0,
  timer;

const post = (message) => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");

function request(method, params) {
  post({ id: ++lastId, method, params });
  return new Promise((resolve, reject) => waiting.set(lastId, { resolve, reject }));
}

const chart = new Chart({ whole: true, wheelNeedsFocus: true });
const returned = h("div", h("pre.faint", "Drawing…"));
const problem = h("p.problem", { role: "alert" });
const timeframes = choices("Timeframe", ["5m", "15m", "1h", "4h", "1d", "1w"], null, (timeframe) =>
  draw({ ...asked, timeframe, interval: null }),
);
const live = h("button.quiet", { onclick: () => draw({ ...asked, live: !asked.live }) }, "Live");
const picture = h("button.quiet", { onclick: () => showReturned(returned.hidden) }, "Original");
const toolbar = h(".toolbar", { hidden: true }, timeframes, h(".grow"), live, picture);

function showReturned(isShown) {
  [returned.hidden, chart.element.hidden] = [!isShown, isShown];
  picture.setAttribute("aria-pressed", isShown);
}

async function draw(wanted, isRefresh = false) {
  const mine = ++turn;
  clearTimeout(timer);
  try {
    if (!(isRefresh && document.hidden)) {
      const uri = `tapeline://drawings/${encodeURIComponent(JSON.stringify(wanted))}`;
      const { contents } = await request("resources/read", { uri });
      if (mine !== turn) return;
      asked = wanted;
      if (!isRefresh) showReturned(false);
      chart.show(JSON.parse(contents[0].text));
      fill(problem);
    }
  } catch (error) {
    // With no chart, as for a study's path, what the tool returned stays in view.
    if (mine !== turn || !chart.drawing) return;
    fill(problem, error.message);
  }
  asked.live ??= chart.drawing.provenance.forming;
  toolbar.hidden = false;
  timeframes.choose(chart.drawing.interval);
  live.hidden = Boolean(asked.run || asked.as_of || asked.to);
  live.setAttribute("aria-pressed", Boolean(asked.live));
  if (asked.live && !live.hidden)
    timer = setTimeout(draw, Math.max(LIVE_MS, chart.leastPauseMs), asked, true);
}

function takeContext({ theme } = {}) {
  if (theme) document.documentElement.dataset.theme = theme;
}

const handlers = {
  ping() {},
  "ui/notifications/host-context-changed": takeContext,
  "ui/notifications/tool-input": (params) => void (asked = params.arguments ?? {}),
  "ui/notifications/tool-cancelled": () => fill(returned, h("pre.faint", "Cancelled.")),
  "ui/notifications/tool-result"({ content = [], isError }) {
    const image = content.find((item) => item.type === "image");
    const text = content.find((item) => item.type === "text")?.text;
    const src = image && `data:${image.mimeType};base64,${image.data}`;
    fill(
      returned,
      image ? h("img", { src, alt: "The chart" }) : h(isError ? "p.problem" : "pre", text),
    );
    if (!isError && asked && hostCapabilities.serverResources) draw(asked);
  },
  "ui/resource-teardown"() {
    turn++;
    clearTimeout(timer);
  },
};

addEventListener("message", ({ source, data }) => {
  if (source !== parent || data?.jsonrpc !== "2.0") return;
  const { id, method, params, result, error } = data;
  if (method) {
    handlers[method]?.(params);
    const unknown = { code: METHOD_NOT_FOUND, message: `Unknown method ${method}` };
    if (id != null) post(handlers[method] ? { id, result: {} } : { id, error: unknown });
  } else if (waiting.has(id)) {
    if (error) waiting.get(id).reject(new Error(error.message));
    else waiting.get(id).resolve(result);
    waiting.delete(id);
  }
});

showReturned(true);
document.body.append(toolbar, problem, chart.element, returned);
const host = await request("ui/initialize", {
  appInfo: { name: "tapeline chart", version: document.documentElement.dataset.version },
  appCapabilities: {},
  protocolVersion: PROTOCOL_VERSION,
});
hostCapabilities = host.hostCapabilities;
takeContext(host.hostContext);
post({ method: "ui/notifications/initialized", params: {} });
new ResizeObserver(() => {
  post({ method: "ui/notifications/size-changed", params: { height: document.body.offsetHeight } });
}).observe(document.body);
