// A script editor: a real textarea, over a coloured copy of its text that carries the diagnostics.
import { post } from "./api.js";
import { fill, h } from "./dom.js";
import { debounced, textarea } from "./ui.js";

const TOKENS = new RegExp(
  [
    /(?<comment>#.*)/,
    /(?<string>"[^"]*"?|'[^']*'?)/,
    /(?<keyword>@\w+|\b(?:and|or|not|if|elif|else|for|in|def|return|True|False|None)\b)/,
    /(?<number>\b\d[\d_.]*)/,
    /(?<call>\w+(?=\())/,
    /\w+|\s+|./,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "gu",
);

export class Editor {
  /** `onChecked(verdict)` follows each pause in typing, with the answer of validate_script. */
  constructor({ source, timeframe, onChecked, signal }) {
    Object.assign(this, { timeframe, onChecked, signal, diagnostics: [] });
    const checkSoon = debounced(() => this.check());
    const oninput = () => {
      this.diagnostics = [];
      this.paint();
      checkSoon();
    };
    const placeholder = 'plot(ema(close, 50))\nevent("dip", rsi(close, 14) < 30)';
    const described = { "aria-label": "Script", "aria-describedby": "diagnostics", placeholder };
    this.box = textarea("source", source, { ...described, oninput });
    this.box.value = source; // The parser drops a first line that is empty.
    this.copy = h("pre", { "aria-hidden": true });
    this.report = h(".diagnostics", { id: "diagnostics", role: "status" });
    this.element = h(".editor", h(".sheet", h(".layers", this.copy, this.box)), this.report);
    this.paint();
  }

  get source() {
    return this.box.value;
  }

  open(source) {
    this.box.value = source;
    this.diagnostics = [];
    this.paint();
    return this.check();
  }

  async check() {
    const { source, signal } = this;
    let verdict = { ok: true, diagnostics: [] };
    try {
      if (source.trim())
        verdict = await post("scripts/validate", { source, timeframe: this.timeframe() }, signal);
    } catch (error) {
      verdict = { ok: false, diagnostics: [{ severity: "error", message: error.message }] };
    }
    if (source !== this.source || signal.aborted) return;
    this.diagnostics = verdict.diagnostics;
    this.box.ariaInvalid = String(!verdict.ok);
    this.paint();
    const valid = verdict.kind && verdict.ok && h("p.up", `✓ Valid ${verdict.kind}`);
    fill(
      this.report,
      valid,
      verdict.diagnostics.map((one) => this.diagnostic(one)),
    );
    this.onChecked(verdict);
  }

  diagnostic({ severity, message, fix, line, column }) {
    const onclick = () => {
      const before = this.source.split("\n").slice(0, line - 1);
      const at = before.reduce((sum, text) => sum + text.length + 1, column - 1);
      this.box.focus();
      this.box.setSelectionRange(at, at);
    };
    const place = h(
      severity === "error" ? "span.down" : "span.warn",
      line ? `${line}:${column} ${severity}` : severity,
    );
    return h(
      "button.quiet",
      { type: "button", onclick },
      place,
      ` ${message} `,
      h("span.faint", fix),
    );
  }

  paint() {
    const lines = this.source.split("\n").map((text, index) => {
      const here = this.diagnostics.filter((one) => one.line === index + 1);
      const tokens = [...text.matchAll(TOKENS)].map(({ 0: token, index: at, groups }) => {
        const kind = Object.keys(groups).find((name) => groups[name]);
        const found = here.find(({ column }) => at < column && column <= at + token.length);
        const classes = [kind, found?.severity].filter(Boolean);
        return classes.length ? h(`span.${classes.join(".")}`, token) : token;
      });
      return h(here.length ? `.line.has-${here[0].severity}` : ".line", tokens);
    });
    fill(this.copy, lines);
  }
}
