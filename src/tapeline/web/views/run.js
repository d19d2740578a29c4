// One run: its figures, its picture and its tables.
import { get, path, post, send } from "../api.js";
import { Chart } from "../chart/chart.js";
import { choices, currentTheme, fill, h, onTheme } from "../dom.js";
import { badge, caveats, shown, time, title } from "../format.js";
import { link } from "../state.js";
import { action, card, facts, hint, keysOf, loaded, notes, select, table } from "../ui.js";

const HEADLINES = [
  "return_pct",
  "max_drawdown_pct",
  "sharpe",
  "win_rate_pct",
  "profit_factor",
  "trade_count",
  "events_total",
  "events_per_day",
];
const OUTCOMES = [
  "horizon",
  "group",
  "n",
  "mean_pct",
  "median_pct",
  "hit_rate_pct",
  "difference_pct",
  "interval_pct",
  "significant",
];
const SHOWN_APART = [
  ...HEADLINES,
  "window",
  "warnings",
  "provenance",
  "assumptions",
  "latest_events",
];
const PAGE = 100;
const MOST_ROWS = 50_000;

export const runName = (run) => run.label ?? run.script ?? `Unsaved ${run.kind}`;
const isRunning = (run) => run.status === "queued" || run.status === "running";

export function runView(id, signal) {
  let wait = 0;
  const view = loaded(
    async () => {
      const run = await get(path`runs/${id}`, { wait }, signal);
      wait = 2;
      if (isRunning(run)) setTimeout(view.refresh, 200);
      return run;
    },
    (run) => (run.summary ? finished(run, signal) : unfinished(run)),
  );
  return h(".stack", h("a", { href: link("runs") }, "← All runs"), view);
}

function heading(run) {
  const { window, provenance } = run.summary ?? {};
  const markets = (run.instruments ?? [run.instrument]).join(", ");
  return h(
    ".toolbar",
    badge(run.status),
    caveats(provenance),
    h("strong", `${markets} ${run.timeframe}`),
    window && hint(`${time(window.from)} to ${time(window.to)}`),
    hint(shown(run.settings)),
  );
}

function unfinished(run) {
  const cancel = action("Cancel run", () => post(path`runs/${run.id}/cancel`, {}));
  return card(
    runName(run),
    heading(run),
    run.failure && h("p.problem", run.failure.message),
    isRunning(run) &&
      h(
        ".toolbar",
        h("progress", { max: 100, value: run.progress.pct, "aria-label": "Progress" }),
        run.progress.phase,
        cancel,
      ),
  );
}

function finished(run, signal) {
  const { summary } = run;
  const rest = Object.entries(summary).filter(([key]) => !SHOWN_APART.includes(key));
  return [
    card(
      runName(run),
      heading(run),
      notes([...summary.warnings, ...(summary.sweep ? [summary.sweep.verdict] : [])]),
      facts(summary, HEADLINES, "figures"),
      pictures(run, signal),
    ),
    card(
      "Summary",
      sections(Object.fromEntries(rest)),
      summary.assumptions && assumptions(summary.assumptions),
    ),
    run.tables.length > 0 && card("Rows", tables(run)),
  ];
}

/** Plain values as a list, rows as tables, and anything deeper under a heading of its own. */
function sections(object) {
  const isDeep = (value) => typeof (Array.isArray(value) ? value[0] : (value ?? 0)) === "object";
  const keys = Object.keys(object).filter((key) => key !== "verdict");
  const part = (value) => {
    if (!Array.isArray(value)) return sections(value);
    const present = keysOf(value);
    return table(
      value,
      present.includes("hit_rate_pct") ? OUTCOMES.filter((key) => present.includes(key)) : present,
    );
  };
  return [
    facts(
      object,
      keys.filter((key) => !isDeep(object[key])),
    ),
    keys
      .filter((key) => isDeep(object[key]))
      .map((key) => [h("h3", title(key)), part(object[key])]),
  ];
}

function assumptions(assumed) {
  const lines = Object.entries(assumed).map(([key, value]) =>
    h("p", h("span.faint", `${title(key)}: `), shown(value, key)),
  );
  return [h("h3", "Assumptions"), h("div", lines)];
}

function pictures(run, signal) {
  const own = run.summary.sweep
    ? { heatmap: "Heat map" }
    : run.kind === "study"
      ? { path: "Forward path" }
      : {};
  const views = { ...own, prices: "Prices" };
  const [place, asked] = [h(".stack"), { run: run.id, view: Object.keys(views)[0] }];

  function show(changes) {
    Object.assign(asked, changes);
    if (markets) markets.hidden = asked.view !== "prices";
    fill(
      place,
      asked.view === "prices"
        ? loaded(() => post("chart/drawing", asked, signal), interactive)
        : loaded(painted, image),
    );
  }
  function interactive(drawing) {
    const chart = new Chart({ signal, whole: true, wheelNeedsFocus: true });
    chart.show(drawing);
    return chart.element;
  }
  async function painted() {
    // Its text is in step with its size, so a phone gets few pixels.
    const size = innerWidth < 600 ? { width: 400, height: 400 } : { width: 2400, height: 900 };
    const reply = await send("POST", "chart", {
      body: { ...asked, ...size, theme: currentTheme() },
      signal,
    });
    return URL.createObjectURL(await reply.blob());
  }
  const image = (src) =>
    h("img.picture", { src, alt: views[asked.view], onload: () => URL.revokeObjectURL(src) });

  const onchange = () => show({ symbol: markets.value });
  const markets =
    run.instruments &&
    select("market", run.instruments, null, { onchange, "aria-label": "Market" });
  onTheme(() => asked.view !== "prices" && show(), signal);
  show();
  return [
    Object.keys(views).length > 1 &&
      choices("Picture", views, asked.view, (view) => show({ view })),
    markets,
    place,
  ];
}

function tables(run) {
  let [name, start] = [run.tables[0], 0];
  const route = path`runs/${run.id}/results`;
  const turn = (label, by) => action(label, () => ((start += by), rows.refresh()));

  async function download() {
    const reply = await send("GET", route, {
      query: { table: name, format: "csv", limit: MOST_ROWS },
    });
    const href = URL.createObjectURL(await reply.blob());
    h("a", { href, download: `${run.id}-${name}.csv` }).click();
    URL.revokeObjectURL(href);
  }

  const rows = loaded(
    () => get(route, { table: name, limit: PAGE, cursor: start || null }),
    ({ [name]: page, total, next_cursor }) => [
      table(page, keysOf(page), "None."),
      total > 0 &&
        h(
          ".toolbar",
          hint(`${start + 1} to ${start + page.length} of ${shown(total)}`),
          start > 0 && turn("Previous", -PAGE),
          next_cursor && turn("Next", PAGE),
          h(".grow"),
          action(
            total > MOST_ROWS ? `Download the first ${shown(MOST_ROWS)} as CSV` : "Download CSV",
            download,
          ),
        ),
    ],
  );
  const names = Object.fromEntries(run.tables.map((one) => [one, title(one)]));
  return [
    choices("Table", names, name, (chosen) => (([name, start] = [chosen, 0]), rows.refresh())),
    rows,
  ];
}
