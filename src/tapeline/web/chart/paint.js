// Paints a drawing (POST /v1/chart/drawing) on a canvas.
import { barTime, brief, fixed, timeTicks, valueTicks } from "./scales.js";

export const AXIS_FONT = "11px system-ui, sans-serif";
export const TIME_AXIS_HEIGHT = 24;
const VOLUME_SHARE = 0.16;
const MARK_RADII = { small: 2.2, medium: 3.8, large: 5.5 };
const MARK_CORNERS = {
  up: [
    [0, -1.3],
    [1.2, 0.9],
    [-1.2, 0.9],
  ],
  down: [
    [0, 1.3],
    [1.2, -0.9],
    [-1.2, -0.9],
  ],
  diamond: [
    [0, -1.3],
    [1.2, 0],
    [0, 1.3],
    [-1.2, 0],
  ],
  square: [
    [-1, -1],
    [1, -1],
    [1, 1],
    [-1, 1],
  ],
};

/** `frame` is the chart's layout: its size, rows, `x(row)`, panes and `color(role)`. */
export class Painter {
  constructor(pen, drawing, frame) {
    Object.assign(this, { pen, drawing }, frame);
  }

  all(cursor) {
    const { pen, drawing } = this;
    pen.font = AXIS_FONT;
    pen.textBaseline = "middle";
    pen.lineJoin = "round";
    this.box("background", 0, 0, this.width, this.height);
    const ticks = timeTicks(drawing.clock_ms, this.first, this.last, 72 / this.pitch);
    for (const { row, label, rank } of ticks) {
      this.box("grid", this.x(row), 0, 1, this.floor);
      const x = this.x(row);
      if (x > 18) this.text(rank < 2 ? "text" : "neutral", label, x, this.floor + 13, "center");
    }
    this.panes.forEach((pane, index) => this.pane(pane, index ? null : drawing.bars));
    this.box("border", this.right, 0, 1, this.floor);
    if (cursor) this.crosshair(cursor);
  }

  pane(pane, bars) {
    const { pen } = this;
    const { y, top, bottom, layers } = pane;
    for (const { value, step } of valueTicks(y, top, bottom, bars ? 40 : 22)) {
      this.box("grid", 0, y(value), this.right, 1);
      const decimals = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
      const label = !bars && step >= 1e4 ? brief(value, 1e5) : fixed(value, decimals);
      const isUnderTag = bars && Math.abs(y(value) - y(bars.close.at(-1))) < 14;
      if (!isUnderTag) this.text("neutral", label, this.right + 7, y(value));
    }
    pen.save();
    pen.beginPath();
    pen.rect(0, top, this.right, bottom - top);
    pen.clip();
    for (const layer of layers) this.behind(layer, y);
    if (bars) {
      this.volume(bars, pane);
      this.candles(layers.find((layer) => layer.candles)?.candles ?? bars, y);
    }
    for (const layer of layers) this.inFront(layer, pane);
    pen.restore();
    this.box("border", 0, bottom, this.width, 1);
    if (!bars) return;
    const [open, close] = [bars.open.at(-1), bars.close.at(-1)];
    const color = close < open ? "down" : "up";
    if (this.tag(pane, close, color)) this.rule(color, y(close), [1, 3]);
  }

  behind({ bands, profile, columns, guides }, y) {
    for (const band of bands) this.band(band, y);
    if (profile) this.profile(profile, y);
    for (const { values } of columns) {
      this.eachRow(values, (value, row) => {
        const strength = Math.abs(value) < Math.sign(value) * values[row - 1] ? 0.45 : 0.8;
        this.column(value < 0 ? "down" : "up", row, y(0), y(value), strength);
      });
    }
    for (const guide of guides) this.rule("border", y(guide));
  }

  inFront({ levels, curves, links, trails, marks }, { y, write }) {
    for (const curve of curves.toReversed()) this.curve(curve, y);
    for (const { x1, y1, x2, y2, color, dashed } of [...links, ...trails]) {
      this.line(
        color,
        [
          [this.x(x1), y(y1)],
          [this.x(x2), y(y2)],
        ],
        1.4,
        dashed ? [4, 3] : [],
      );
    }
    for (const { price, label, color } of levels) {
      this.rule(color ?? "neutral", y(price));
      const [text, left] = [`${label} ${write(price)}`.trim(), 0.6 * this.right];
      this.box(
        "background",
        left - 4,
        y(price) - 7,
        this.pen.measureText(text).width + 8,
        14,
        0.85,
      );
      this.text(color ?? "neutral", text, left, y(price));
    }
    for (const each of marks) this.marks(each, y);
  }

  candles({ open, high, low, close }, y) {
    this.eachRow(close, (value, row) => {
      const color = value < open[row] ? "down" : "up";
      this.box(color, this.x(row), y(high[row]), 1, y(low[row]) - y(high[row]));
      this.column(color, row, y(open[row]), y(value));
    });
  }

  volume({ open, close, volume }, { top, bottom }) {
    const most = Math.max(...volume.slice(this.first, this.last + 1));
    this.eachRow(volume, (value, row) => {
      const height = (value / most) * VOLUME_SHARE * (bottom - top);
      if (value)
        this.column(close[row] < open[row] ? "down" : "up", row, bottom, bottom - height, 0.28);
    });
  }

  curve({ values, color, style, rising }, y) {
    const parts = rising
      ? [
          ["up", 1],
          ["down", 0],
        ]
      : [[color ?? "text"]];
    for (const [role, way] of parts) {
      const runs = [];
      let previous = NaN;
      this.eachRow(values, (value, row) => {
        if (rising && Number(rising[row] === 1) !== way) return;
        if (style === "dots" || previous !== row - 1) runs.push([]);
        const [x, half] = [this.x(row), this.pitch / 2];
        for (const at of style === "steps" ? [x - half, x + half] : [x])
          runs.at(-1).push([at, y(value)]);
        previous = row;
      });
      for (const run of runs) {
        if (run.length === 1) this.box(role, run[0][0] - 1, run[0][1] - 1, 3, 3);
        else this.line(role, run, style === "thin" ? 0.9 : 1.5);
      }
    }
  }

  band({ first, second, color, color_below, opacity }, y) {
    const [above, below] = [new Path2D(), new Path2D()];
    this.eachRow(first, (value, row) => {
      const corners = [
        [row, value],
        [row + 1, first[row + 1]],
        [row + 1, second[row + 1]],
        [row, second[row]],
      ];
      if (corners.some(([, height]) => height == null)) return;
      trace(
        value < second[row] ? below : above,
        corners.map(([at, height]) => [this.x(at), y(height)]),
      );
    });
    this.ink(color ?? "neutral", opacity).fill(above);
    this.ink(color_below ?? color ?? "neutral", opacity).fill(below);
  }

  profile({ bars, left, opacity, colors }, y) {
    const side = this.drawing.profile_width * this.right;
    for (const { price, height, share, offset, color, rows } of bars) {
      let [base, full] = left ? [0, side] : [this.right, -side];
      if (rows) [base, full] = [this.x(rows[0] - 0.5), 0.7 * this.pitch * (rows[1] + 1 - rows[0])];
      const [top, start] = [
        y(price + height / 2),
        base + Math.min(full * offset, full * (offset + share)),
      ];
      const thickness = y(price - height / 2) - top - 1;
      this.box(colors[color] ?? color, start, top, Math.abs(full) * share, thickness, opacity);
    }
  }

  marks({ rows, heights, color, shape, size, side, ago }, y) {
    const radius = MARK_RADII[size] * (this.pitch < 2 ? 0.75 : 1);
    const path = new Path2D();
    rows.forEach((row, at) => {
      if (row - ago < this.first || row - ago > this.last) return;
      const [x, middle] = [this.x(row - ago), y(heights[at]) - (side[at] ?? side) * 2.2 * radius];
      if (shape === "circle") {
        path.moveTo(x + radius, middle);
        path.arc(x, middle, radius, 0, 2 * Math.PI);
      } else
        trace(
          path,
          MARK_CORNERS[shape].map(([dx, dy]) => [x + dx * radius, middle + dy * radius]),
        );
    });
    this.ink(color ?? "text").fill(path);
  }

  crosshair({ row, y }) {
    const x = Math.floor(this.x(row)) + 0.5;
    this.line(
      "neutral",
      [
        [x, 0],
        [x, this.floor],
      ],
      1,
      [4, 4],
    );
    const pane = this.panes.find(({ top, bottom }) => top <= y && y < bottom);
    if (pane) {
      this.rule("neutral", y);
      this.tag(pane, pane.y.invert(y), "text");
    }
    const label = barTime(this.drawing, row);
    const width = this.pen.measureText(label).width + 14;
    const left = Math.max(0, Math.min(x - width / 2, this.width - width));
    this.box("text", left, this.floor + 3, width, 19);
    this.text("background", label, left + 7, this.floor + 13);
  }

  /** A value on the axis. Says whether it is in view. */
  tag({ y, top, bottom, write }, value, color) {
    if (!(top <= y(value) && y(value) <= bottom)) return false;
    this.box(color, this.right, y(value) - 9, this.width - this.right, 18);
    this.text("background", write(value), this.right + 7, y(value) + 0.5);
    return true;
  }

  eachRow(values, draw) {
    for (let row = this.first; row <= this.last; row++)
      if (values[row] != null) draw(values[row], row);
  }

  column(color, row, from, to, opacity) {
    const wing = this.pitch < 3.2 ? 0 : Math.max(1, Math.floor((0.8 * this.pitch - 1) / 2));
    this.box(
      color,
      Math.floor(this.x(row)) - wing,
      Math.min(from, to),
      1 + 2 * wing,
      Math.abs(to - from),
      opacity,
    );
  }

  box(color, left, top, width, height, opacity) {
    const sides = [width, height].map((side) => Math.max(1, Math.round(side)));
    this.ink(color, opacity).fillRect(Math.floor(left), Math.round(top), ...sides);
  }

  rule(color, y, dashes = [4, 4]) {
    this.line(
      color,
      [
        [0, Math.round(y) + 0.5],
        [this.right, Math.round(y) + 0.5],
      ],
      1,
      dashes,
    );
  }

  line(color, points, width, dashes = []) {
    const pen = this.ink(color);
    pen.lineWidth = width;
    pen.setLineDash(dashes);
    pen.stroke(trace(new Path2D(), points));
  }

  text(color, text, x, y, align = "left") {
    this.pen.textAlign = align;
    this.ink(color).fillText(text, x, y);
  }

  ink(color, opacity = 1) {
    this.pen.globalAlpha = opacity;
    this.pen.fillStyle = this.pen.strokeStyle = this.color(color);
    return this.pen;
  }
}

function trace(path, [start, ...rest]) {
  path.moveTo(...start);
  for (const point of rest) path.lineTo(...point);
  return path;
}
