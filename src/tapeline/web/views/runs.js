// Studies and backtests: starting one, and the list of them all, an agent's too.
import { all, get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { badge, caveats } from "../format.js";
import { go, link, recall } from "../state.js";
import {
  action,
  card,
  columns,
  field,
  form,
  hint,
  input,
  listOf,
  loaded,
  more,
  numberInput,
  row,
  select,
  table,
  textarea,
  timeframeField,
} from "../ui.js";
import { runName, runView } from "./run.js";

const PAGE = 50;

export default function runsView({ id, given, signal }) {
  return id
    ? runView(id, signal)
    : columns(
        card("New run", newRun({ ...recall("chart"), ...given })),
        card("Runs", runList(signal)),
      );
}

function runList(signal) {
  const cursors = [];
  const turn = (label, move) => action(label, () => (move(), list.refresh()));
  const cells = {
    Script: (run) => h("a", { href: link(`runs/${run.id}`) }, runName(run)),
    Market: (run) => `${run.instrument ?? `${run.instruments.length} markets`} ${run.timeframe}`,
    Status: (run) => [badge(run.status), caveats(run)],
    "#Return": "return_pct",
    "#Drawdown": "max_drawdown_pct",
    "#Sharpe": "sharpe",
    "#Trades": "trade_count",
    "#Events": "events_total",
    Started: "created_at",
  };
  const list = loaded(
    () => get("runs", { limit: PAGE, cursor: cursors.at(-1) }),
    ({ data, next_cursor }) => [
      table(data, cells, "No runs yet. Those that your AI app starts appear here too."),
      h(
        ".toolbar",
        cursors.length > 0 && turn("Newer", () => cursors.pop()),
        next_cursor && turn("Older", () => cursors.push(next_cursor)),
      ),
    ],
    { everyMs: 4000, signal },
  );
  return list;
}

function newRun({ source, symbol = "BTCUSDT", timeframe = "1h" }) {
  const script = select("script", []);
  const text = field("Source", textarea("source", source, { rows: 7 }));
  const settings = h(".stack");
  let scripts = [];

  /** A field for each `input()` of the script. */
  async function showSettings() {
    const [ref, typed] = [script.value, text.lastChild.value];
    text.hidden = Boolean(ref);
    const asking = ref
      ? get(`scripts/${ref}`)
      : typed.trim() && post("scripts/validate", { source: typed });
    const found = await Promise.resolve(asking).catch(() => null);
    if (ref !== script.value) return;
    const inputs = Object.entries(found?.interface?.settings ?? {});
    fill(
      settings,
      found?.description && hint(found.description),
      inputs.length > 0 &&
        h(
          ".checks",
          inputs.map(([name, { value }]) =>
            field(name, input(`set.${name}`, { placeholder: String(value) })),
          ),
        ),
      inputs.length > 0 &&
        found.kind === "strategy" &&
        hint("Several values, like 10, 20, 30, make a sweep."),
    );
  }

  async function start({ markets, last, fee_bps, slippage_bps, ...values }) {
    const asked = {
      instruments: listOf(markets),
      window: last && { last },
      costs: { fee_bps, slippage_bps },
      wait: 0,
    };
    for (const [name, value] of Object.entries(values)) {
      const tried = name.startsWith("set.") && listOf(value);
      if (!tried) asked[name] = value;
      else if (tried.length > 1) (asked.sweep ??= {})[name.slice(4)] = tried.map(literal);
      else (asked.settings ??= {})[name.slice(4)] = literal(value);
    }
    if (fee_bps == null && slippage_bps == null) delete asked.costs;
    go(`runs/${(await post("runs", asked)).id}`);
  }

  const listScripts = () => {
    const usual = source ? "" : scripts.find((one) => one.kind === "strategy")?.ref;
    const options = scripts.map(({ ref, kind }) =>
      h("option", { value: ref, selected: ref === usual }, `${ref} · ${kind}`),
    );
    fill(script, h("option", { value: "" }, "Written here"), options);
    showSettings();
  };
  all("scripts")
    .then(
      (found) => (scripts = found),
      () => {},
    )
    .then(listScripts);
  script.addEventListener("change", showSettings);
  text.addEventListener("change", showSettings);
  text.hidden = !source;
  return form(
    "Run",
    start,
    field("Script", script),
    text,
    field("Markets", input("markets", { value: symbol, required: true })),
    row(
      timeframeField("timeframe", timeframe),
      field("Last", input("last", { placeholder: "5,000 bars, or 180d" })),
    ),
    settings,
    more(
      "Capital and costs",
      field("Capital", numberInput("capital", { placeholder: "100,000" })),
      row(
        field("Fee, bps", numberInput("fee_bps", { placeholder: "The market's" })),
        field("Slippage, bps", numberInput("slippage_bps", { placeholder: "The market's" })),
      ),
    ),
  );
}

/** A number or a truth value as such, and anything else as text. */
function literal(text) {
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === "true";
  return Number.isFinite(Number(text)) ? Number(text) : text;
}
