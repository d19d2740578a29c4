// The pieces that views are made of.
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { shown, title } from "./format.js";
import { link, poll } from "./state.js";

export const TIMEFRAMES = ["1m", "5m", "15m", "30m", "1h", "4h", "1d", "1w"];
const TOAST_MS = 8000;
let lastId = 0;

export const card = (heading, ...children) =>
  h("section.card", { "aria-label": heading }, h("h2", heading), children);
export const columns = (side, ...main) => h(".columns", h(".stack", side), h(".stack", main));
export const row = (...children) => h(".row", children);
export const hint = (...text) => h("p.faint", text);
export const notes = (texts = []) => texts.map((text) => h("p.note", text));
export const more = (summary, ...children) =>
  h("details", h("summary", summary), h(".stack", children));
export const chartLink = (symbol, timeframe, book) =>
  h("a", { href: link("chart", { symbol, timeframe: timeframe || null, book }) }, symbol);

export const field = (label, control) => h("label.field", h("span", label), control);
export const check = (label, name, checked) =>
  h("label.check", h("input", { type: "checkbox", name, checked }), label);
export const input = (name, attributes) =>
  h("input", {
    name,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    ...attributes,
  });
export const numberInput = (name, attributes) =>
  input(name, { type: "number", step: "any", ...attributes });
export const textarea = (name, text, attributes) =>
  h("textarea", { name, rows: 3, autocapitalize: "off", spellcheck: "false", ...attributes }, text);

/** `options` is a list of values, or their labels by value. */
export function select(name, options, chosen, attributes) {
  const entries = Array.isArray(options)
    ? options.map((one) => [one, one])
    : Object.entries(options);
  const items = entries.map(([value, text]) =>
    h("option", { value, selected: value === chosen }, text),
  );
  return h("select", { name, ...attributes }, items);
}

export const timeframeField = (name, chosen) =>
  field("Timeframe", select(name, [...new Set([...TIMEFRAMES, chosen])], chosen));

/** An input with a list under it. `suggest(text)` gives [value, description] pairs. */
export function suggesting(name, suggest, attributes) {
  const list = h("datalist", { id: `list-${++lastId}` });
  const update = debounced(async () => {
    const found = await suggest(box.value.trim()).catch(() => []);
    fill(
      list,
      found.map(([value, text]) => h("option", { value }, text)),
    );
  });
  const box = input(name, { list: list.id, oninput: update, onfocus: update, ...attributes });
  return Object.assign(h("span.suggesting", box, list), { box });
}

export function symbolInput(name, attributes) {
  const suggest = async (q) => {
    const { instruments } = await get("instruments", { q: q || null, limit: 12 });
    return instruments.map((one) => [one.symbol, one.name]);
  };
  return suggesting(name, suggest, { required: true, ...attributes });
}

export function debounced(work, ms = 250) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, ms);
  };
}

export const listOf = (text = "") => text.split(/[\s,]+/).filter(Boolean);

/** The form's fields that are filled in and not hidden. */
function valuesOf(element) {
  const values = {};
  for (const control of element.elements) {
    const { name, type, value } = control;
    if (!name || control.closest("[hidden]")) continue;
    if (type === "checkbox") values[name] = control.checked;
    else if (value.trim()) values[name] = type === "number" ? Number(value) : value.trim();
  }
  return values;
}

/** Not `disabled`, which would drop the keyboard's focus. */
async function whileBusy(button, work, onError) {
  if (button.ariaDisabled === "true") return;
  button.ariaDisabled = "true";
  try {
    await work();
  } catch (error) {
    if (error.name !== "AbortError") onError(error.message);
  } finally {
    button.ariaDisabled = null;
  }
}

/** `submit(values, form)` may return something to show under the form. A refusal is shown there too. */
export function form(label, submit, ...children) {
  const [button, problem] = [h("button.primary", label), h("p.problem", { role: "alert" })];
  const outcome = h(".stack.outcome", { role: "status" });
  const onsubmit = (event) => {
    event.preventDefault();
    const work = async () => {
      fill(problem);
      fill(outcome);
      fill(outcome, await submit(valuesOf(element), element));
    };
    whileBusy(button, work, (message) => fill(problem, message));
  };
  const element = h("form.stack", { onsubmit }, children, button, problem, outcome);
  return element;
}

/** Shows each of a form's parts only while the control has one of its values. */
export function dependOn(control, parts) {
  const update = () => {
    for (const [values, part] of Object.entries(parts)) {
      part.hidden = !values.split(" ").includes(control.value);
      for (const one of part.querySelectorAll("[name]")) one.disabled = part.hidden;
    }
  };
  control.addEventListener("change", update);
  update();
  return Object.values(parts);
}

/** A button that does something. With `ask`, only once that question is answered with yes. */
export function action(label, work, { ask, kind = "", about } = {}) {
  const onclick = () =>
    (!ask || confirm(ask)) && whileBusy(button, work, (message) => toast(message, "down"));
  const named = about ? { "aria-label": `${label} ${about}` } : {};
  const button = h(`button${kind && `.${kind}`}`, { type: "button", onclick, ...named }, label);
  return button;
}

export function toast(text, tone = "up") {
  const element = h(`.toast.${tone}`, { onclick: () => element.remove() }, h("span", text));
  const shelf = document.querySelector(".toasts");
  shelf?.append(element);
  if (shelf?.children.length > 3) shelf.firstChild.remove();
  setTimeout(() => element.remove(), TOAST_MS);
}

/** Text to be pasted elsewhere. A page on plain HTTP has no clipboard, so there it is only selected. */
export function copyable(text) {
  const code = h("code", text);
  const copy = async () => {
    getSelection().selectAllChildren(code);
    await navigator.clipboard?.writeText(text);
    toast(navigator.clipboard ? "Copied." : "Selected: copy it from here.");
  };
  return h(".copyable", code, action("Copy", copy));
}

export const secret = (what, text) => [
  h("p.note", `${what} is shown only this once.`),
  copyable(text),
];

/**
 * `cells` is a list of the rows' keys, or by heading a key or a function of the row.
 * A heading that starts with "#" is of numbers, and one that starts with "_" is only spoken.
 */
export function table(rows, cells, empty = "Nothing yet.") {
  if (!rows.length) return h("p.empty", empty);
  const entries = Array.isArray(cells)
    ? cells.map((key) => [title(key), key])
    : Object.entries(cells);
  const specs = entries.map(([heading, cell]) => ({
    heading: heading[0] === "_" ? h("span.unseen", heading.slice(1)) : heading.replace(/^#/, ""),
    label: heading[0] === "_" ? null : heading.replace(/^#/, ""),
    kind:
      /^[#_]/.test(heading) || rows.some((one) => typeof one[cell] === "number") ? ".number" : "",
    write: typeof cell === "function" ? cell : (one) => shown(one[cell], cell),
  }));
  const head = h(
    "tr",
    specs.map(({ heading, kind }) => h(`th${kind}`, { scope: "col" }, heading)),
  );
  const body = rows.map((one) =>
    h(
      "tr",
      specs.map(({ kind, label, write }) => h(`td${kind}`, { "data-label": label }, write(one))),
    ),
  );
  return h(".scroller", h("table", h("thead", head), h("tbody", body)));
}

export const keysOf = (rows) => [...new Set(rows.flatMap(Object.keys))];

/** Some keys of an object, as large figures or as a list. */
export function facts(object, keys = Object.keys(object), kind = "facts") {
  const known = keys.filter((key) => key in object);
  return h(
    `dl.${kind}`,
    known.map((key) => h("div", h("dt", title(key)), h("dd", shown(object[key], key)))),
  );
}

/** Shows `render(await load())`, and again on `refresh()` or every so often, if it has changed. */
export function loaded(load, render, { everyMs, signal } = {}) {
  const [problem, content] = [
    h("p.problem", { role: "alert" }),
    h(".stack", h("p.empty", "Loading…")),
  ];
  const element = h(".stack", problem, content);
  let [last, turn] = [null, 0];
  element.refresh = async () => {
    const mine = ++turn;
    try {
      const data = await load();
      if (mine !== turn) return;
      fill(problem);
      const text = JSON.stringify(data);
      if (text !== last) keepingPlace(content, () => fill(content, render(data)));
      last = text;
    } catch (error) {
      if (mine !== turn || error.name === "AbortError") return;
      fill(problem, error.message);
      if (last === null) fill(content);
    }
  };
  element.refresh();
  if (everyMs) poll(element.refresh, everyMs, signal);
  return element;
}

/** A redraw must not take the focus, or a table's scroll, from someone who is using it. */
function keepingPlace(element, redraw) {
  const name = (control) => control.ariaLabel ?? control.href ?? control.textContent;
  const focused = element.contains(document.activeElement) && name(document.activeElement);
  const scrolls = [...element.querySelectorAll(".scroller")].map((one) => [
    one.scrollLeft,
    one.scrollTop,
  ]);
  redraw();
  element
    .querySelectorAll(".scroller")
    .forEach((one, at) => scrolls[at] && one.scrollTo(...scrolls[at]));
  [...element.querySelectorAll("a, button")]
    .find((one) => name(one) === focused)
    ?.focus({ preventScroll: true });
}
