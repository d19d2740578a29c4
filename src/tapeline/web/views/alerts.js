// Alerts with their health, what has fired, and where it was delivered.
import { all, get, path, post, remove } from "../api.js";
import { choices, h } from "../dom.js";
import { badge, caveats, shown, time } from "../format.js";
import { recall } from "../state.js";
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
  listOf,
  loaded,
  more,
  notes,
  numberInput,
  row,
  secret,
  select,
  symbolInput,
  table,
  textarea,
  timeframeField,
} from "../ui.js";
import { targetCards } from "./targets.js";

const KINDS = {
  price_above: "The price is at or above",
  price_below: "The price is at or below",
  script: "A script's event",
  indicator_signal: "An indicator's signal",
};

export default function alertsView({ given, signal }) {
  const live = { everyMs: 3000, signal };
  let status = "active";
  const cancel = (alert) => remove(path`alerts/${alert.id}`).then(alerts.refresh);
  const alerts = loaded(
    () => all("alerts", { status }),
    (rows) => alertTable(rows, cancel),
    live,
  );
  const firings = loaded(
    () => get("notifications/recent", { limit: 50 }),
    ({ data }) => firingTable(data),
    live,
  );
  const filter = choices(
    "Which alerts",
    { active: "Active", all: "All" },
    status,
    (chosen) => ((status = chosen), alerts.refresh()),
  );
  const targets = targetCards(live);
  const onSet = () => Promise.all([alerts.refresh(), firings.refresh()]);
  return columns(
    [card("New alert", newAlert({ ...recall("chart"), ...given }, onSet)), targets.adding],
    card("Alerts", filter, alerts),
    card("Firings", firings),
    targets.listing,
  );
}

function condition({ price_above, price_below, indicator_signal, script, event }) {
  if (price_above != null) return `Price ≥ ${price_above}`;
  if (price_below != null) return `Price ≤ ${price_below}`;
  return indicator_signal ? shown(indicator_signal) : [h("code", script), event && ` · ${event}`];
}

function alertTable(alerts, cancel) {
  const about = (alert) => alert.watchlist ?? alert.symbol;
  const terms = ({ interval, repeat, book, expires_at, deliver_to }) => [
    interval,
    repeat ? "repeats" : "once",
    book && `book ${book}`,
    expires_at && `until ${time(expires_at)}`,
    deliver_to && `to ${deliver_to.join(", ") || "no target"}`,
  ];
  const cells = {
    Market: (alert) =>
      alert.instrument
        ? chartLink(alert.instrument, alert.interval)
        : `${alert.watchlist} (${alert.markets})`,
    Condition: (alert) =>
      h(
        ".wrap",
        h("p", condition(alert.condition)),
        alert.message && h("p", alert.message),
        hint(terms(alert).filter(Boolean).join(" · ")),
      ),
    Health: (alert) =>
      h(
        ".wrap",
        badge(alert.state ?? alert.status),
        alert.last_evaluated_at && hint(`Checked ${time(alert.last_evaluated_at)}`),
        alert.waiting && hint(alert.waiting),
      ),
    Fired: (alert) =>
      alert.fired ? [`${alert.fired}×`, hint(time(alert.last_fired_at))] : "Not yet",
    _Actions: (alert) =>
      action(alert.status === "active" ? "Cancel" : "Clear", () => cancel(alert), {
        about: `alert on ${about(alert)}, set ${time(alert.created_at)}`,
        ask: alert.status === "active" && `Cancel this alert on ${about(alert)}?`,
      }),
  };
  return table(alerts.toReversed(), cells, "No alerts. Set one here, or ask your AI app to.");
}

function firingTable(firings) {
  const cells = {
    Time: "triggered_at",
    What: (one) => h(".wrap", h("p", one.title), one.message && hint(one.message)),
    Market: (one) => one.instrument && chartLink(one.instrument, one.interval),
    "#Value": "value",
    _Caveats: caveats,
  };
  return table(firings, cells, "Nothing has fired yet.");
}

function newAlert({ symbol = "BTCUSDT", timeframe = "1h", source }, onSet) {
  async function set({ kind, level, script, event, indicator, signal, deliver_to, ...asked }) {
    const conditions = {
      script: { script, event },
      indicator_signal: { indicator_signal: { indicator, signal } },
    };
    asked.condition = conditions[kind] ?? { [kind]: level };
    const answer = await post("alerts", { ...asked, deliver_to: deliver_to && listOf(deliver_to) });
    await onSet();
    const past = answer.recent_history;
    return [
      h("p.up", `Set on ${answer.instrument}, now at ${shown(answer.price)}.`),
      past &&
        hint(`It would have fired ${past.fired}× in the last ${past.bars} ${past.interval} bars.`),
      notes([answer.note, ...answer.warnings].filter(Boolean)),
      Object.entries(answer.signing_secrets ?? {}).map(([name, text]) =>
        secret(`The signing secret of ${name}`, text),
      ),
    ];
  }

  const kind = select("kind", KINDS, source ? "script" : "price_above");
  return form(
    "Set alert",
    set,
    field("Symbol", symbolInput("symbol", { value: symbol })),
    field("When", kind),
    dependOn(kind, {
      "price_above price_below": field("Level", numberInput("level", { required: true })),
      script: h(
        ".stack",
        field(
          "Script, or a saved one's name",
          textarea("script", source, { required: true, rows: 5 }),
        ),
        field("Event", input("event", { placeholder: "If it has several" })),
      ),
      indicator_signal: row(
        field("Indicator", input("indicator", { required: true, placeholder: "ema_stack" })),
        field("Signal", input("signal", { required: true, placeholder: "golden_cross" })),
      ),
      "script indicator_signal": timeframeField("interval", timeframe),
    }),
    field("Message", input("message", { maxlength: 500 })),
    check("Repeat", "repeat"),
    more(
      "Cooldown, expiry and delivery",
      row(
        field("Cooldown", input("cooldown", { placeholder: "15m" })),
        field("Expires in", input("expires_at", { placeholder: "7d" })),
      ),
      field("Deliver to", input("deliver_to", { placeholder: "The default targets" })),
      field("Trade a strategy in the paper book", input("book")),
    ),
  );
}
