// A paper book: its balance, positions, orders and ledger, and an order ticket.
import { call, get, path, post, remove } from "../api.js";
import { h } from "../dom.js";
import { amount, badge, caveats, shown, signed } from "../format.js";
import { link, recall } from "../state.js";
import {
  action,
  card,
  chartLink,
  check,
  columns,
  dependOn,
  facts,
  field,
  form,
  hint,
  input,
  keysOf,
  loaded,
  more,
  notes,
  numberInput,
  row,
  select,
  symbolInput,
  table,
  toast,
} from "../ui.js";

const FIGURES = ["equity", "return_pct", "unrealized_pnl", "realized_pnl", "max_drawdown_pct"];
const NEWEST = 100;

export default function paperView({ given: { book = "main" }, signal }) {
  const load = () =>
    Promise.all([
      get("balance", { book }),
      get("positions", { book }),
      get("orders", { book, filter: "open", limit: 1000 }),
      get("orders", { book, limit: NEWEST }),
      get(path`books/${book}/ledger`, { limit: NEWEST }),
    ]);
  const render = ([balance, positions, open, orders, ledger]) => [
    balanceCard(balance),
    card("Positions", positionTable(positions, close)),
    card("Open orders", orderTable(open, cancel, "No open orders.")),
    card(
      "Order history",
      orderTable(
        orders.filter((order) => !open.some(({ id }) => id === order.id)),
        null,
        "No orders yet.",
      ),
      orders.at(-1)?.next_cursor && hint(`The newest ${NEWEST}.`),
    ),
    card("Ledger", ledgerTable(ledger.data), ledger.next_cursor && hint(`The newest ${NEWEST}.`)),
  ];
  const statement = loaded(load, render, { everyMs: 3000, signal });
  const books = loaded(
    () => get("books"),
    ({ data }) =>
      table(data, {
        Book: (one) => h("a", { href: link("paper", { book: one.book }) }, one.book),
        Equity: "equity",
        Return: "return_pct",
      }),
  );
  const refresh = () => Promise.all([statement.refresh(), books.refresh()]);

  async function place(order) {
    const placed = await post("orders", { ...order, book });
    await refresh();
    return placed;
  }
  async function close({ instrument, side }) {
    toast(
      outcome(
        await place({
          symbol: instrument,
          side: side === "long" ? "sell" : "buy",
          type: "market",
          reduce_only: true,
        }),
      ),
    );
  }
  const cancel = (order) => remove(path`orders/${order.id}`).then(refresh);

  async function reset({ name, capital }) {
    if (!confirm(`Start ${name} afresh? Any orders, positions and ledger that it has are deleted.`))
      return;
    const fresh = await call("PUT", path`books/${name}`, { body: { capital } });
    location.hash = link("paper", { book: fresh.book });
    await refresh();
  }
  const resetting = form(
    "Start afresh",
    reset,
    row(
      field("Book", input("name", { value: book, required: true })),
      field("Capital, USD", numberInput("capital", { placeholder: "100,000" })),
    ),
  );
  return columns(
    [
      card("Paper order", ticket(place)),
      card("Books", books, more("Start or reset a book", resetting)),
    ],
    statement,
  );
}

function outcome({ side, quantity, instrument, status, fill_price, reason }) {
  return `${side} ${quantity} ${instrument}: ${status}${fill_price ? ` at ${shown(fill_price)}` : ""}. ${reason ?? ""}`;
}

function balanceCard(balance) {
  return card(
    `Book ${balance.book}`,
    h(".toolbar", h("span.badge.faint", "paper: no real order is sent"), caveats(balance)),
    notes(balance.warnings),
    facts(balance, FIGURES, "figures"),
    facts(balance, [
      "cash",
      "available",
      "margin",
      "fees",
      "funding",
      "starting_cash",
      "started_at",
    ]),
    balance.strategy && strategy(balance.strategy),
  );
}

/** What a strategy has done since it started, beside what its backtest did. */
function strategy({ forward, backtest, ...about }) {
  const records = Object.entries({ Forward: forward, Backtest: backtest }).filter(
    ([, figures]) => figures,
  );
  const rows = records.map(([record, figures]) => ({ record, ...figures }));
  return [h("h3", "Strategy"), facts(about), table(rows, keysOf(rows))];
}

function positionTable(positions, close) {
  const cells = {
    Market: (one) => chartLink(one.instrument, null, one.book),
    Side: (one) => [badge(one.side), one.stale && caveats({ stale: true })],
    "#Quantity": (one) => String(one.quantity),
    Entry: "entry_price",
    "#Last": "current_price",
    "#P&L": "unrealized_pnl",
    "#Stop": "stop_loss",
    "#Target": "take_profit",
    "#Liquidation": "liquidation_price",
    _Actions: (one) =>
      action("Close", () => close(one), {
        about: one.instrument,
        ask: `Close ${one.instrument} at the market?`,
      }),
  };
  return table(positions, cells, "No open positions.");
}

function orderTable(orders, cancel, empty) {
  const cells = {
    Placed: "created_at",
    Market: (one) => chartLink(one.instrument, null, one.book),
    Side: (one) => badge(one.side),
    Type: (one) => [one.type, one.role && hint(one.role.replaceAll("_", " "))],
    "#Quantity": (one) => String(one.quantity),
    "#Fill": "fill_price",
    State: (one) => [
      badge(one.state),
      caveats({ late: one.late, stale: one.stale }),
      one.reason && h(".wrap.faint", one.reason),
    ],
  };
  if (cancel)
    cells._Actions = (one) =>
      action("Cancel", () => cancel(one), { about: `${one.side} ${one.type} ${one.instrument}` });
  return table(orders, cells, empty);
}

function ledgerTable(entries) {
  const cells = {
    Time: "time",
    Kind: "kind",
    Market: "instrument",
    "#Price": "price",
    "#Cash": (one) => amount(one.cash),
    "#Realized": (one) => signed(one.realized),
    "#Fee": "fee",
  };
  return table(entries, cells);
}

function ticket(place) {
  async function submit({ size, unit, ...order }) {
    const placed = await place({ ...order, [unit]: size });
    return [h("p", outcome(placed)), notes(placed.notes)];
  }
  const type = select("type", {
    market: "Market",
    limit: "Limit",
    stop: "Stop",
    trailing: "Trailing stop",
  });
  return form(
    "Place order",
    submit,
    field("Symbol", symbolInput("symbol", { value: recall("chart")?.symbol ?? "BTCUSDT" })),
    row(field("Side", select("side", { buy: "Buy", sell: "Sell" })), field("Type", type)),
    row(
      field("Size", numberInput("size", { required: true })),
      field(
        "In",
        select("unit", { quantity: "Units", value: "USD", risk_pct: "% of equity at risk" }),
      ),
    ),
    dependOn(type, {
      limit: field("Limit price", numberInput("price", { required: true })),
      stop: field("Stop price", numberInput("stop_price", { required: true })),
      trailing: field("Distance", numberInput("trail", { required: true })),
    }),
    row(
      field("Stop loss", numberInput("stop_loss")),
      field("Take profit", numberInput("take_profit")),
    ),
    more(
      "More",
      field("Leverage, for perpetuals", numberInput("leverage")),
      check("Only reduce a position", "reduce_only"),
      check("Send its fills as alerts are", "notify"),
    ),
  );
}
