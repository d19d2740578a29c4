// The values of one bar, as text over each pane.
import { h } from "../dom.js";
import { barTime, brief, fixed } from "./scales.js";

const MARK_SIGNS = { circle: "●", up: "▲", down: "▼", diamond: "◆", square: "■" };

export function priceLegend(drawing, row) {
  const { bars, decimals } = drawing;
  const [before, close] = [bars.close[row - 1], bars.close[row]];
  const way = close < bars.open[row] ? "down" : "up";
  const reading = (name, text) => h("span", h("span.faint", `${name} `), h(`span.${way}`, text));
  const change = before > 0 ? 100 * (close / before - 1) : null;
  return [
    h(
      ".entry",
      h("strong.market", `${drawing.instrument} · ${drawing.interval}`),
      h("span.faint.bar-time", `${barTime(drawing, row)} ${drawing.zone ?? ""}`),
      drawing.caveats.map((caveat) => h("span.badge.warn", caveat)),
    ),
    h(
      ".entry.prices",
      ["open", "high", "low", "close"].map((name) =>
        reading(name[0].toUpperCase(), fixed(bars[name][row], decimals)),
      ),
      change != null &&
        h(change < 0 ? "span.down" : "span.up", `${change < 0 ? "" : "+"}${fixed(change, 2)}%`),
      bars.volume[row] != null && reading("Vol", brief(bars.volume[row])),
    ),
  ];
}

export function layerLegend({ label, note, curves, columns, marks }, row, write, color) {
  const word = (role, text) => h("span", { style: { color: color(role ?? "text") } }, text);
  const isOneLine = curves.length + columns.length === 1;
  const reading = (name, value) => {
    const isSaid = isOneLine && label.toLowerCase().startsWith(name.toLowerCase());
    return isSaid ? write(value) : `${name} ${write(value)}`;
  };
  return h(
    ".entry",
    label && h("strong", label),
    note && h("span.warn", `(${note})`),
    curves.map((curve) => {
      const role = curve.rising ? (curve.rising[row] === 1 ? "up" : "down") : curve.color;
      // What is drawn in hindsight was not known on this bar, so it has no value here.
      return word(role, curve.hindsight ? curve.label : reading(curve.label, curve.values[row]));
    }),
    columns.map((one) =>
      word(one.values[row] < 0 ? "down" : "up", reading(one.label, one.values[row])),
    ),
    marks
      .filter((one) => one.in_legend)
      .map((one) => word(one.color, `${MARK_SIGNS[one.shape]} ${one.label}`)),
  );
}
