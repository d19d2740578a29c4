// Importing candles, and the state of each source.
import { all, call, get, path, remove } from "../api.js";
import { fill, h } from "../dom.js";
import { badge, caveats, shown, time } from "../format.js";
import {
  action,
  card,
  chartLink,
  check,
  columns,
  facts,
  field,
  form,
  hint,
  input,
  loaded,
  more,
  notes,
  row,
  select,
  table,
} from "../ui.js";

export default function dataView({ signal }) {
  const drop = ({ symbol }) => remove(path`files/${symbol}`).then(files.refresh);
  const cells = {
    Symbol: (one) => chartLink(one.symbol, one.coverage.timeframes[0]),
    Timeframes: (one) => shown(one.coverage.timeframes),
    From: (one) => time(one.coverage.start),
    To: (one) => time(one.coverage.end),
    _Actions: (one) =>
      action("Delete", () => drop(one), {
        about: one.symbol,
        ask: `Delete ${one.symbol} and all of its bars?`,
      }),
  };
  const files = loaded(
    () => all("instruments", { venue: "FILE" }, "instruments"),
    (rows) => table(rows, cells, "No imports yet."),
  );
  return columns(
    card("Import candles", importing(files.refresh)),
    card("Your files", files),
    sources(signal),
  );
}

function importing(onImported) {
  async function upload({ files, ...query }) {
    const body = new FormData();
    for (const file of picker.files) body.append("files", file);
    const report = await call("POST", "files", { query, body });
    await onImported();
    return understood(report);
  }
  const name = input("symbol", { required: true });
  const picker = h("input", { type: "file", name: "files", multiple: true, required: true });
  return form(
    "Import",
    upload,
    hint("CSV, Excel or Parquet, as your platform saved it. Importing again merges."),
    field("Files", picker),
    field("Name, as in FILE:NAME", name),
    more(
      "If the file does not say",
      field("Time zone", input("tz", { placeholder: "America/New_York" })),
      row(
        field(
          "Dates",
          select("date_order", {
            "": "Work it out",
            day_first: "Day first",
            month_first: "Month first",
          }),
        ),
        field("Decimals", select("decimal", { "": "Work it out", point: "1.5", comma: "1,5" })),
      ),
      row(
        field("Timeframe", input("timeframe", { placeholder: "Work it out" })),
        field("A time marks the", select("stamped", ["open", "close"])),
      ),
      field(
        "Columns, in order",
        input("columns", { placeholder: "time,open,high,low,close,volume" }),
      ),
      check("Replace this timeframe's bars", "replace"),
    ),
  );
}

function understood(report) {
  const gaps = report.gaps.longest.map((gap) => `${time(gap.after)} to ${time(gap.next)}`);
  return [
    h(
      "p.up",
      `Stored ${shown(report.bars)} bars as `,
      chartLink(report.symbol, report.timeframe),
      ".",
    ),
    notes(report.warnings),
    facts(report, ["timeframe", "calendar", "first", "last", "added", "changed", "repeated_rows"]),
    gaps.length > 0 && hint(`Gaps: ${report.gaps.count}. The longest: ${gaps.join("; ")}.`),
    report.files.map((file) => [
      h("h3", file.name),
      facts(file, ["rows", "zone", "order", "date_order"]),
      hint(
        Object.entries(file.columns)
          .map(([role, column]) => `${role} ← ${column}`)
          .join(", "),
      ),
      file.set_aside.map((rows) => h("p.note", "Set aside: ", shown(rows))),
    ]),
  ];
}

function feedState({ needs, error, age_s }) {
  if (needs) return "not_configured";
  if (error) return error.code === "offline" ? "offline" : "failing";
  return age_s == null ? "not_asked_yet" : "ok";
}

function sources(signal) {
  const feedCells = {
    Source: "feed",
    Family: "family",
    State: (feed) => [
      badge(feedState(feed)),
      h(".wrap.faint", feed.needs ? `Needs ${feed.needs}` : feed.error?.message),
    ],
    "#Age, s": "age_s",
    "#Markets": "instruments",
  };
  const render = ({ server, status: { state, feeds, recorder } }) => [
    h(
      ".toolbar",
      badge(state),
      server.offline && badge("offline"),
      caveats(server),
      hint(`tapeline ${server.version}`),
    ),
    table(feeds, feedCells, "No source has been asked yet."),
    hint(
      `The recorder holds ${recorder.series} series in ${recorder.size_mb} of ${recorder.budget_mb} MB.`,
    ),
    recorder.stopped && notes([shown(recorder.stopped)]),
  ];
  const load = async () => {
    const {
      server: { time: _, ...server },
      status,
    } = await get("status");
    return { server, status };
  };
  const checks = h(".stack", { role: "status" });
  const checkCells = {
    Check: "check",
    State: (one) => badge(one.state),
    "Took, ms": "took_ms",
    Detail: (one) => h(".wrap", one.detail),
  };
  const checkAll = async () =>
    fill(checks, table((await get("doctor", {}, signal)).data, checkCells));
  return card(
    "Sources",
    action("Check every source now", checkAll),
    checks,
    loaded(load, render, { everyMs: 15_000, signal }),
  );
}
