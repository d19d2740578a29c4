// The interactive chart. It computes nothing: the server's drawing has every value and colour.
import { currentTheme, fill, h, onTheme } from "../dom.js";
import { attachGestures, KEY_HELP } from "./gestures.js";
import { layerLegend, priceLegend } from "./legend.js";
import { AXIS_FONT, Painter, TIME_AXIS_HEIGHT } from "./paint.js";
import { brief, clamp, fixed, MARGIN_BARS, valueRange, valueScale } from "./scales.js";

const FEWEST_BARS = 12;
const USUAL_PITCH = 7;
const YAHOO_PAUSE_MS = 15_000;

export class Chart {
  /**
   * `whole` starts with every bar in view. `onOldest` is called when the first bar is in view.
   * `wheelNeedsFocus` leaves the wheel to a page that scrolls, until the chart is clicked.
   */
  constructor({ signal, whole = false, wheelNeedsFocus = false, onOldest } = {}) {
    Object.assign(this, { whole, onOldest });
    this.canvas = h("canvas");
    this.legends = h(".legends");
    this.spoken = h(".unseen", { "aria-live": "polite" });
    const described = { tabindex: 0, role: "application", "aria-label": `Chart. ${KEY_HELP}` };
    this.element = h(".chart", described, this.canvas, this.legends, this.spoken);
    attachGestures(this, { wheelNeedsFocus });
    const observer = new ResizeObserver(() => this.render());
    observer.observe(this.element);
    signal?.addEventListener("abort", () => observer.disconnect());
    onTheme(() => this.render(), signal);
  }

  get count() {
    return this.drawing?.time_ms.length ?? 0;
  }

  /** Each live update asks the source, and Yahoo soon turns away an address that asks often. */
  get leastPauseMs() {
    return this.drawing?.instrument.startsWith("YAHOO:") ? YAHOO_PAUSE_MS : 0;
  }

  get showsNewest() {
    return this.edge >= this.count - 1;
  }

  /** A newer drawing of the same market keeps the view on its bars, or follows the newest. */
  show(drawing) {
    const [old, follows] = [this.drawing, this.showsNewest];
    this.drawing = drawing;
    const isSame = old?.instrument === drawing.instrument && old.interval === drawing.interval;
    const kept = isSame ? drawing.time_ms.lastIndexOf(old.time_ms.at(-1)) : -1;
    if (kept < 0) return this.reset();
    const shift = (follows ? this.count : kept + 1) - old.time_ms.length;
    this.edge += shift;
    if (this.cursor) this.cursor.row = clamp(this.cursor.row + shift, 0, this.count - 1);
    this.render();
  }

  reset() {
    if (!this.drawing) return;
    const curves = this.drawing.panes
      .flatMap((pane) => pane.layers)
      .flatMap((layer) => layer.curves);
    this.edge =
      Math.max(this.count, ...curves.map((curve) => curve.values.length)) - 1 + MARGIN_BARS;
    const fitting = this.whole ? Infinity : (this.element.clientWidth || 700) / USUAL_PITCH;
    this.span = Math.max(FEWEST_BARS, Math.min(fitting, this.edge + 1));
    this.cursor = null;
    this.render();
  }

  drag(pixels) {
    if (this.frame) this.move(this.edge - pixels / this.frame.pitch, this.span);
  }

  /** Keeps the bar at `x` where it is; with no `x`, the right edge. */
  zoom(factor, x) {
    if (!this.frame) return;
    const span = clamp(this.span * factor, FEWEST_BARS, Math.max(1.2 * this.count, this.span));
    const share = x == null ? 0 : 1 - x / this.frame.right;
    this.move(this.edge + (span - this.span) * share, span);
  }

  /** Moves the crosshair by so many bars, scrolls after it, and says what it is on. */
  step(rows) {
    if (!this.frame) return;
    const row = clamp(
      (this.cursor?.row ?? Math.min(this.count - 1, Math.floor(this.edge))) + rows,
      0,
      this.count - 1,
    );
    this.cursor = { row, y: this.frame.panes[0].y(this.drawing.bars.close[row]), isKeyed: true };
    this.move(clamp(this.edge, row + MARGIN_BARS, row + this.span - 2), this.span);
  }

  /** Puts the crosshair at a point of the canvas, or takes it away. */
  point(x, y) {
    if (!this.frame) return;
    const row = Math.round(this.edge - (this.span * (this.frame.right - x)) / this.frame.right);
    this.cursor = x < this.frame.right ? { row: clamp(row, 0, this.count - 1), y } : null;
    this.schedule();
  }

  move(edge, span) {
    this.span = span;
    this.edge = clamp(edge, Math.min(0.5 * span, this.count - 1), this.count - 1 + 0.8 * span);
    if (this.edge - span < 10) this.onOldest?.();
    this.schedule();
  }

  schedule() {
    cancelAnimationFrame(this.scheduled);
    this.scheduled = requestAnimationFrame(() => {
      this.render();
      if (this.cursor?.isKeyed) this.spoken.textContent = this.legends.innerText;
    });
  }

  render() {
    const { canvas, drawing, cursor } = this;
    const { clientWidth: width, clientHeight: height } = this.element;
    if (!drawing || !width || !height) return;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = AXIS_FONT;
    this.frame = this.layout(pen, width, height);
    if (cursor?.isKeyed) cursor.y = this.frame.panes[0].y(drawing.bars.close[cursor.row]);
    new Painter(pen, drawing, this.frame).all(cursor);
  }

  layout(pen, width, height) {
    const { drawing, edge, span } = this;
    const roles = drawing.themes[currentTheme()];
    const color = (role) => roles[role] ?? role;
    const [first, last] = [Math.max(0, Math.floor(edge - span)), Math.ceil(edge)];
    const floor = height - TIME_AXIS_HEIGHT;
    const weights = drawing.panes.map(
      (pane, index) => pane.weight + (index ? 0 : 0.3 * drawing.panes.length),
    );
    const unit = floor / weights.reduce((sum, weight) => sum + weight);
    let bottom = 0;
    const panes = drawing.panes.map((pane, index) => {
      const range = valueRange(pane, index ? null : drawing.bars, first, last);
      const size = Math.max(...range.map(Math.abs));
      const write = (value) => (index ? brief(value, size) : fixed(value, drawing.decimals));
      return {
        layers: pane.layers,
        range,
        write,
        top: bottom,
        bottom: (bottom += weights[index] * unit),
      };
    });
    const widths = panes.flatMap(({ range, write }) =>
      range.map((end) => pen.measureText(write(end)).width),
    );
    const right = width - Math.ceil(Math.max(...widths) / 4) * 4 - 14;
    this.writeLegends(panes, right, color);
    panes.forEach((pane, index) => {
      const room = pane.bottom - pane.top;
      const above = Math.min(this.legends.children[index].offsetHeight + 8, 0.4 * room);
      const below = index ? 6 : 0.1 * room;
      pane.y = valueScale(pane.range, pane.top + above, pane.bottom - below, drawing.log && !index);
    });
    const pitch = right / span;
    return {
      width,
      height,
      right,
      floor,
      first,
      last,
      pitch,
      panes,
      color,
      x: (row) => right - (edge - row) * pitch,
    };
  }

  writeLegends(panes, right, color) {
    const row = this.cursor?.row ?? Math.min(this.count - 1, Math.floor(this.edge));
    const legends = panes.map(({ layers, write, top, bottom }, index) =>
      h(
        ".legend",
        { style: { top: `${top}px`, width: `${right}px`, maxHeight: `${bottom - top}px` } },
        !index && priceLegend(this.drawing, row),
        layers.map((layer) => layerLegend(layer, row, write, color)),
      ),
    );
    fill(this.legends, legends);
  }
}
