// The script beside the chart: open it, edit it, save it, and take it to a run, a scan or an alert.
import { all, get, path, post } from "../api.js";
import { fill, h } from "../dom.js";
import { Editor } from "../editor.js";
import { go, recall, remember, state } from "../state.js";
import { action, form, input, toast } from "../ui.js";

const STARTER = `# Drawn as you type. The same script can be
# tested on history, scanned for and alerted on.
fast = ema(close, 20)
slow = ema(close, 50)
plot(fast)
plot(slow)
event("cross_up", crossover(fast, slow))
`;

/** `market` has the chart's symbol and timeframe. `onDrawable` gets each valid source, or null. */
export function scriptPanel(market, signal, onDrawable) {
  // `opened` is the source as it was opened or saved; `slug` and `version` say which of one's own it was.
  const draft = recall("draft") ?? { source: STARTER, opened: STARTER, slug: "", version: 0 };
  const keep = (changes) => remember("draft", Object.assign(draft, changes));
  const editor = new Editor({
    source: draft.source,
    signal,
    timeframe: () => market.timeframe,
    onChecked: ({ ok }) => ok && onDrawable(editor.source.trim() ? editor.source : null),
  });
  editor.box.addEventListener("input", () => keep({ source: editor.source }));

  async function open(ref) {
    if (draft.source !== draft.opened && !confirm("Discard the changes to this script?")) return;
    const found = ref ? await get(path`scripts/${ref}`) : { source: "" };
    if (found.source == null)
      throw new Error(`Only its author can read ${ref}. It can still be run.`);
    const isOwn = found.author === state.me.account;
    keep({
      source: found.source,
      opened: found.source,
      slug: isOwn ? found.slug : "",
      version: isOwn ? found.version : 0,
    });
    slug.value = draft.slug;
    await editor.open(found.source);
  }

  async function save(values) {
    const { source } = editor;
    const base_version = values.slug === draft.slug ? draft.version : 0;
    const saved = await post("scripts", { slug: values.slug, source, base_version });
    keep({ opened: source, slug: saved.slug, version: saved.version });
    toast(`Saved as ${saved.ref}.`);
    await listScripts();
  }

  async function listScripts() {
    const scripts = await all("scripts").catch(() => []);
    const options = scripts.map(({ ref, kind }) => h("option", { value: ref }, `${ref} · ${kind}`));
    fill(library, h("option", { value: "" }, "Saved and built-in scripts…"), options);
  }

  const library = h("select", { "aria-label": "Saved scripts" });
  const slug = input("slug", {
    value: draft.slug,
    required: true,
    placeholder: "name-to-save-as",
    "aria-label": "Name",
  });
  const saving = form("Save", save, slug);
  const takeTo = (view) => () =>
    go(view, { symbol: market.symbol, timeframe: market.timeframe, source: editor.source });
  editor.box.addEventListener("keydown", (event) => {
    const shortcut =
      (event.ctrlKey || event.metaKey) &&
      { s: () => saving.requestSubmit(), Enter: takeTo("runs") }[event.key];
    if (!shortcut) return;
    event.preventDefault();
    shortcut();
  });

  listScripts();
  editor.check();
  const panel = h(
    "section.script-side",
    { "aria-label": "Script editor" },
    h(
      ".toolbar",
      library,
      action("Open", () => (library.value ? open(library.value) : library.focus())),
      action("New", () => open()),
    ),
    editor.element,
    h(
      ".toolbar",
      action("Test on history", takeTo("runs")),
      action("Scan for it", takeTo("scan")),
      action("Alert on it", takeTo("alerts")),
    ),
    saving,
  );
  return Object.assign(panel, { check: () => editor.check() });
}
