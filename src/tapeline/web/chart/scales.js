// Where bars and values fall on the canvas, and how the axes are labelled.

export const MARGIN_BARS = 4;
const OVERLAY_REACH = 0.75; // How far the scale grows for an overlay, in ranges of the prices.
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const formats = new Map();

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function fixed(value, decimals) {
  if (value == null) return "–";
  if (!formats.has(decimals)) {
    const digits = Math.min(decimals, 20);
    const options = {
      minimumFractionDigits: digits,
      maximumFractionDigits: digits,
      signDisplay: "negative",
    };
    formats.set(decimals, new Intl.NumberFormat("en-US", options));
  }
  return formats.get(decimals).format(value);
}

const COMPACT = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 4,
});

/** About four digits for a value as large as `size`. */
export function brief(value, size = Math.abs(value)) {
  if (value != null && size >= 1e5) return COMPACT.format(value);
  return fixed(
    value,
    size > 0 ? Math.max(3 - Math.floor(Math.log10(size)), size < 1e3 ? 2 : 0) : 2,
  );
}

/** The lowest and the highest value that a pane shows between two rows. */
export function valueRange(pane, bars, first, last) {
  let [low, high] = [Infinity, -Infinity];
  const take = (values, floor = -Infinity, ceiling = Infinity) => {
    for (const value of values) {
      if (value != null && value >= floor && value <= ceiling) {
        low = Math.min(low, value);
        high = Math.max(high, value);
      }
    }
  };
  const shown = (values) => values.slice(first, last + 1);
  for (const candles of [bars, ...pane.layers.map((layer) => layer.candles)]) {
    if (candles) for (const name of ["high", "low", "close"]) take(shown(candles[name]));
  }
  const reach = OVERLAY_REACH * (high - low);
  const near = [low - reach, high + reach];
  for (const layer of pane.layers) {
    const limits = bars && !layer.in_view ? near : [];
    for (const { values } of [...layer.curves, ...layer.columns]) take(shown(values), ...limits);
    for (const band of layer.bands) take([...shown(band.first), ...shown(band.second)], ...limits);
    for (const { rows, heights } of layer.marks) {
      take(
        heights.filter((_, at) => rows[at] >= first && rows[at] <= last),
        ...limits,
      );
    }
    take(
      layer.levels.map((level) => level.price),
      ...limits,
    );
    if (bars) continue;
    take([...(layer.y_range ?? []), ...layer.columns.map(() => 0)]);
    take(layer.guides, low - 2.5 * (high - low), high + 2.5 * (high - low));
  }
  if (low > high) return [0, 1];
  const spare = low === high ? Math.abs(low) / 100 || 1 : 0;
  return [low - spare, high + spare];
}

export function valueScale([low, high], top, bottom, isLog) {
  const [warp, unwarp] = isLog && low > 0 ? [Math.log, Math.exp] : [Number, Number];
  const slope = (bottom - top) / (warp(high) - warp(low));
  const y = (value) => bottom - (warp(value) - warp(low)) * slope;
  y.invert = (pixel) => unwarp(warp(low) + (bottom - pixel) / slope);
  return y;
}

/** Round values, from the bottom of a pane to its top, each with the step that it is a multiple of. */
export function valueTicks(y, top, bottom, gap) {
  const ticks = [];
  for (let pixel = bottom - 8; ticks.length < 40;) {
    const least = y.invert(pixel - gap) - y.invert(pixel);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
    const value = Math.ceil(y.invert(pixel) / step) * step;
    if (!(y(value) >= top + 8)) break;
    ticks.push({ value, step });
    pixel = y(value) - 0.8 * gap;
  }
  return ticks;
}

/** Rows to label, the start of a year before that of a month, a day or an hour. */
export function timeTicks(clock, first, last, leastRows) {
  const found = [];
  for (let row = Math.max(first, 1); row <= Math.min(last, clock.length - 1); row++) {
    const [before, at] = [new Date(clock[row - 1]), new Date(clock[row])];
    const [day, minutes] = [at.getUTCDate(), at.getUTCHours() * 60 + at.getUTCMinutes()];
    if (at.getUTCFullYear() !== before.getUTCFullYear()) found.push([0, row, at.getUTCFullYear()]);
    else if (at.getUTCMonth() !== before.getUTCMonth())
      found.push([1, row, MONTHS[at.getUTCMonth()]]);
    else if (day !== before.getUTCDate())
      found.push([2, row, `${day} ${MONTHS[at.getUTCMonth()]}`]);
    else {
      const roundness = [720, 360, 180, 60, 30, 15, 5, 1].findIndex((step) => minutes % step === 0);
      found.push([3 + roundness, row, at.toISOString().slice(11, 16)]);
    }
  }
  const ticks = [];
  for (const [rank, row, label] of found.sort((a, b) => a[0] - b[0])) {
    if (ticks.every((tick) => Math.abs(tick.row - row) >= leastRows))
      ticks.push({ row, label, rank });
  }
  return ticks;
}

export function barTime({ clock_ms, intraday }, row) {
  return new Date(clock_ms[row])
    .toISOString()
    .slice(0, intraday ? 16 : 10)
    .replace("T", " ");
}
