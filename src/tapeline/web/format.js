// Values as people read them. Times are UTC.
import { h } from "./dom.js";

const INSTANT = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/;
const digits = (options) =>
  new Intl.NumberFormat("en-US", { signDisplay: "negative", ...options }).format;
const twoDecimals = digits({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const sixDigits = digits({
  maximumSignificantDigits: 6,
  maximumFractionDigits: 2,
  roundingPriority: "morePrecision",
});
const TWO_DECIMALS = /pnl|fees?$|equity|capital|sharpe$|sortino|calmar|profit_factor|bars_held/;
const SIGNED = /return_pct|pnl|mean_pct|difference_pct/;
const TONES = {
  up: "ok live polling active succeeded filled buy long",
  down: "failed failing unreachable changed restricted unwatched rejected sell short",
  warn: "stale degraded rate_limited offline queued running starting open partially_filled",
};

export const UNKNOWN = "–";
export const amount = (value) => (value == null ? UNKNOWN : twoDecimals(value));
export const percent = (value) => (value == null ? UNKNOWN : `${twoDecimals(value)}%`);
export const time = (iso) =>
  iso ? iso.slice(0, 19).replace("T", " ").replace(/:00$/, "") : UNKNOWN;

/** `return_pct` is "Return". */
export function title(key) {
  const words = key
    .replace(/_(pct|at)$/, "")
    .replace(/\bpnl|_pnl/, " P&L")
    .replaceAll("_", " ")
    .trim();
  return words.charAt(0).toUpperCase() + words.slice(1);
}

export function signed(value, write = amount) {
  return value
    ? h(value > 0 ? "span.up" : "span.down", value > 0 && "+", write(value))
    : write(value);
}

export function badge(word) {
  const tone = Object.keys(TONES).find((name) =>
    TONES[name].split(" ").includes(word.toLowerCase()),
  );
  return h(`span.badge.${tone ?? "faint"}`, word.toLowerCase().replaceAll("_", " "));
}

/** The marks that an answer's data is not plain, current market data. */
export function caveats(said = {}) {
  const marks = ["simulated", "stale", "estimated", "partial", "late"].filter((name) => said[name]);
  return marks.map((name) => h("span.badge.warn", name));
}

/** Any value of an answer. Its key, if given, tells its unit. */
export function shown(value, key = "") {
  if (value == null) return UNKNOWN;
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "string") return INSTANT.test(value) ? time(value) : value;
  if (Array.isArray(value)) {
    const parts = value.map((one) => shown(one, key));
    return parts.flatMap((part, at) => [at ? (key === "interval_pct" ? " to " : ", ") : "", part]);
  }
  if (typeof value === "object") {
    return Object.entries(value).map(([name, one], at) => [
      at ? ", " : "",
      `${name} `,
      shown(one, name),
    ]);
  }
  const write = key.endsWith("_pct")
    ? percent
    : TWO_DECIMALS.test(key) && key !== "deflated_sharpe"
      ? amount
      : sixDigits;
  return SIGNED.test(key) ? signed(value, write) : write(value);
}
