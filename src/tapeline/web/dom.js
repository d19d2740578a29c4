// Builds elements. A string is always a text node, so nothing that a user wrote becomes markup.

/** h("button.primary", {onclick}, "Save"). Children that are null, false or undefined are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("aria-")) element.setAttribute(name, value);
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(
    ...children.flat(Infinity).filter((child) => child != null && child !== false),
  );
  return element;
}

/** Buttons of which one is pressed. Its `choose(value)` presses one without telling `onChoice`. */
export function choices(label, values, chosen, onChoice) {
  const entries = Array.isArray(values)
    ? values.map((value) => [value, value])
    : Object.entries(values);
  const buttons = entries.map(([value, text]) =>
    h(
      "button.quiet",
      { type: "button", value, onclick: () => (group.choose(value), onChoice(value)) },
      text,
    ),
  );
  const group = h(".toolbar.choices", { role: "group", "aria-label": label }, buttons);
  group.choose = (value) =>
    buttons.forEach((one) => one.setAttribute("aria-pressed", one.value === value));
  group.choose(chosen);
  return group;
}

export function currentTheme() {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  return document.documentElement.dataset.theme ?? preferred;
}

/** Calls `react` whenever the theme changes, until the signal aborts. */
export function onTheme(react, signal) {
  const observer = new MutationObserver(react);
  observer.observe(document.documentElement, { attributeFilter: ["data-theme"] });
  signal?.addEventListener("abort", () => observer.disconnect());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", react, { signal });
}
