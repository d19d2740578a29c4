// Which markets meet a rule, and the watchlists that can be scanned.
import { call, get, path, post } from "../api.js";
import { fill, h } from "../dom.js";
import { caveats, shown } from "../format.js";
import { recall, remember } from "../state.js";
import {
  action,
  card,
  chartLink,
  check,
  columns,
  dependOn,
  field,
  form,
  hint,
  input,
  keysOf,
  listOf,
  loaded,
  notes,
  row,
  select,
  table,
  textarea,
  timeframeField,
} from "../ui.js";

const USUAL = {
  among: "symbols",
  symbols: "BTCUSDT, ETHUSDT, SOLUSDT",
  timeframe: "1h",
  where: "rsi(close, 14) < 70",
  columns: "close\nroc(close, 24)\nrsi(close, 14)",
};
const ROWS = 200;

export default function scanView({ given, signal }) {
  const last = recall("scan") ?? USUAL;
  const results = h(
    ".stack",
    h("p.empty", "Run a scan to see which markets meet the rule on their latest bar."),
  );

  async function scan(values) {
    remember("scan", values);
    const { among, ...asked } = values;
    asked.symbols &&= listOf(asked.symbols);
    asked.columns &&= asked.columns.split("\n").filter((line) => line.trim());
    fill(results, h("p.empty", "Scanning…"));
    try {
      let answer;
      do {
        answer = await post("scans", { ...asked, limit: ROWS }, signal);
        fill(results, report(answer));
      } while (answer.partial);
    } catch (error) {
      fill(results);
      throw error;
    }
    results.scrollIntoView({ block: "nearest" });
  }

  const among = select(
    "among",
    { symbols: "Symbols", watchlist: "A watchlist", venue: "A whole venue" },
    last.among,
  );
  const rule = form(
    "Scan",
    scan,
    row(field("Among", among), timeframeField("timeframe", given.timeframe ?? last.timeframe)),
    dependOn(among, {
      symbols: field("Symbols", input("symbols", { value: last.symbols, required: true })),
      watchlist: field("Watchlist", input("watchlist", { value: last.watchlist, required: true })),
      venue: row(
        field(
          "Venue",
          input("venue", { value: last.venue, required: true, placeholder: "BINANCE" }),
        ),
        field("Quote", input("quote", { value: last.quote, placeholder: "Any" })),
        field(
          "Market",
          select("market", { "": "Any", spot: "Spot", perpetual: "Perpetual" }, last.market),
        ),
      ),
    }),
    field("Rule", textarea("where", given.source ?? last.where, { placeholder: "Every market" })),
    field("Columns, one a line", textarea("columns", last.columns)),
    field("Sort by", input("sort", { value: last.sort, placeholder: "volume desc" })),
    check("Judge the bar that is still open", "live", last.live),
  );
  return columns(card("Scan", rule), card("Matches", results), watchlists());
}

function report(answer) {
  const { rows, matched, scanned, skipped = [], pending, provenance, timeframe } = answer;
  const cells = { Symbol: (one) => chartLink(one.symbol, timeframe) };
  for (const key of keysOf(rows)) {
    if (key === "insight") cells.Insight = (one) => h(".wrap", shown(one.insight));
    else if (key !== "symbol" && key !== "time") cells[`#${key}`] = (one) => shown(one[key]);
  }
  cells["#Bar"] = "time";
  const lists = {
    stale_symbols: "Judged on an old bar",
    unsettled_symbols: "Too little history to settle",
  };
  return [
    h(
      ".toolbar",
      h("strong", `${matched} of ${scanned} match`),
      caveats({ ...provenance, ...answer }),
    ),
    notes(
      [
        pending && `${pending} more are still being fetched.`,
        answer.next_cursor && `These are the first ${rows.length}. Sort them, or narrow the rule.`,
        ...Object.entries(lists).map(
          ([key, why]) => provenance[key]?.length && `${why}: ${provenance[key].join(", ")}`,
        ),
      ].filter(Boolean),
    ),
    table(rows, cells, "No market meets the rule."),
    skipped.length > 0 && [
      h("h3", "Not judged"),
      table(skipped, { Symbol: "symbol", Why: (one) => h(".wrap", one.reason) }),
    ],
  ];
}

function watchlists() {
  const save = async (name, symbols) => {
    await call("PUT", path`watchlists/${name}`, { body: { symbols } });
    await list.refresh();
  };
  const deleting = ({ name }) =>
    action("Delete", () => save(name, []), { about: name, ask: `Delete the watchlist ${name}?` });
  const list = loaded(
    () => get("watchlists"),
    ({ data }) =>
      table(data, {
        Name: "name",
        Markets: (one) => h(".wrap", one.description ?? shown(one.symbols)),
        _Actions: (one) => !one.built_in && deleting(one),
      }),
  );
  const saving = form(
    "Save watchlist",
    ({ name, members }, element) => save(name, listOf(members)).then(() => element.reset()),
    row(
      field("Name", input("name", { required: true })),
      field(
        "Members",
        input("members", { required: true, pattern: ".*\\w.*", placeholder: "BTCUSDT, AAPL" }),
      ),
    ),
    hint("Saving under a name in use replaces that list."),
  );
  return card("Watchlists", list, h("details", h("summary", "New watchlist"), saving));
}
