// The live chart, beside the script that is drawn on it.
import { all, post } from "../api.js";
import { Chart } from "../chart/chart.js";
import { choices, fill, h } from "../dom.js";
import { link, poll, recall, remember } from "../state.js";
import { suggesting, symbolInput, TIMEFRAMES } from "../ui.js";
import { scriptPanel } from "./script.js";

const USUAL = { symbol: "BTCUSDT", timeframe: "1h", indicators: ["macd"], log: false };
const FIRST_BARS = 400;
const MOST_BARS = 20_000;
const LIVE_MS = 2000;

export default function chartView({ given, signal }) {
  const asked = { ...USUAL, ...recall("chart") };
  for (const name of ["symbol", "timeframe"]) asked[name] = given[name] ?? asked[name];
  let { book } = given;
  let [bars, script, turn, isLoading, pausedUntil] = [FIRST_BARS, null, 0, false, 0];

  const chart = new Chart({ signal, onOldest: loadOlder });
  const problem = h("p.problem", { role: "alert" });
  const chips = h(".chips");

  /** Says whether it was drawn. A chart that no longer shows what is asked for is dimmed. */
  async function draw() {
    const [mine, began] = [++turn, performance.now()];
    isLoading = true;
    const drawing = await post(
      "chart/drawing",
      { ...asked, bars, script, book, live: true },
      signal,
    ).catch((error) => error);
    if (mine !== turn || signal.aborted) return false;
    isLoading = false;
    const isRefused = drawing instanceof Error;
    // A long chart, or a refused one, is asked for less often.
    pausedUntil =
      performance.now() + Math.max(4 * (performance.now() - began), isRefused ? 5 * LIVE_MS : 0);
    fill(problem, isRefused && drawing.message);
    side.classList.toggle("is-outdated", isRefused);
    if (isRefused) return false;
    chart.show(drawing);
    pausedUntil += chart.leastPauseMs;
    remember("chart", asked);
    history.replaceState(
      null,
      "",
      link("chart", { symbol: asked.symbol, timeframe: asked.timeframe, book }),
    );
    return true;
  }

  async function loadOlder() {
    if (isLoading || chart.count < bars || bars >= MOST_BARS || problem.textContent) return;
    const had = bars;
    bars = Math.min(2 * bars, MOST_BARS);
    if (!(await draw())) bars = Math.min(bars, had);
  }

  function change(changes) {
    Object.assign(asked, changes);
    if (changes.symbol || changes.timeframe) bars = FIRST_BARS;
    showChips();
    log.ariaPressed = String(asked.log);
    return draw();
  }

  function showChips() {
    const chip = (name, drop) => {
      const onclick = () => {
        drop();
        chart.element.focus();
      };
      return h("button", { onclick, "aria-label": `Remove ${name}` }, name, h("span.faint", " ×"));
    };
    const without = (name) => ({ indicators: asked.indicators.filter((one) => one !== name) });
    const dropBook = () => {
      book = null;
      change({});
    };
    fill(
      chips,
      asked.indicators.map((name) => chip(name, () => change(without(name)))),
      book ? chip(`book ${book}`, dropBook) : null,
    );
  }

  let catalogue;
  const suggestIndicators = async () => {
    catalogue ??= await all("indicators", { limit: 500 }, "indicators");
    return catalogue
      .filter((one) => one.type !== "helper")
      .map((one) => [one.name, one.description]);
  };
  const symbol = symbolInput("symbol", { value: asked.symbol, "aria-label": "Symbol" });
  const indicator = suggesting("indicator", suggestIndicators, {
    placeholder: "+ Indicator",
    "aria-label": "Add an indicator",
  });
  const addIndicator = (name) => {
    indicator.box.value = "";
    change({ indicators: [...new Set([...asked.indicators, name])] });
  };
  const log = h("button.quiet", { onclick: () => change({ log: !asked.log }) }, "Log");
  const timeframes = choices("Timeframe", TIMEFRAMES, asked.timeframe, (timeframe) => {
    change({ timeframe });
    panel.check();
  });
  const togglePanel = () => {
    panel.hidden = !panel.hidden;
    toggle.ariaPressed = String(!panel.hidden);
  };
  const toggle = h("button.quiet", { "aria-pressed": true, onclick: togglePanel }, "Script");
  const toolbar = h(
    ".toolbar",
    entry(symbol, (text) => change({ symbol: text })),
    timeframes,
    entry(indicator, addIndicator),
    chips,
    h(".grow"),
    log,
    toggle,
  );
  const side = h(".market-side", toolbar, problem, chart.element);
  const panel = scriptPanel(asked, signal, (source) => {
    if (script === source) return;
    script = source;
    draw();
  });

  change({});
  const isDue = () =>
    !isLoading && performance.now() > pausedUntil && (chart.showsNewest || problem.textContent);
  poll(() => isDue() && draw(), LIVE_MS, signal);
  return [side, panel];
}

/** Takes the text on Enter, or when a suggestion is picked. */
function entry(control, take) {
  const submit = () => control.box.value.trim() && take(control.box.value.trim());
  control.box.addEventListener(
    "input",
    ({ inputType }) => (!inputType || inputType === "insertReplacementText") && submit(),
  );
  return h("form", { onsubmit: (event) => (event.preventDefault(), submit()) }, control);
}
