// Mouse, touch and keys, as moves of a chart.

export const KEY_HELP =
  "Arrow keys read one bar after another, Page Up and Page Down scroll, plus and minus zoom, " +
  "Home and End go to the ends, and Escape resets.";

export function attachGestures(chart, { wheelNeedsFocus }) {
  const { element, canvas } = chart;
  const pointers = new Map();
  const spread = () =>
    Math.max(20, Math.max(...pointers.values()) - Math.min(...pointers.values()));

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event.offsetX);
    chart.point(event.offsetX, event.offsetY);
  });
  canvas.addEventListener("pointermove", ({ pointerId, offsetX, offsetY }) => {
    if (pointers.has(pointerId)) {
      const [moved, before] = [offsetX - pointers.get(pointerId), spread()];
      pointers.set(pointerId, offsetX);
      chart.drag(moved / pointers.size);
      if (pointers.size > 1)
        chart.zoom(before / spread(), Math.min(...pointers.values()) + spread() / 2);
    }
    chart.point(offsetX, offsetY);
  });
  for (const name of ["pointerup", "pointercancel"]) {
    canvas.addEventListener(name, (event) => pointers.delete(event.pointerId));
  }
  // A finger leaves the crosshair where it was lifted.
  canvas.addEventListener(
    "pointerleave",
    (event) => event.pointerType === "touch" || chart.point(),
  );
  canvas.addEventListener("dblclick", () => chart.reset());
  element.addEventListener("blur", () => chart.point());

  const onWheel = (event) => {
    if (wheelNeedsFocus && !event.ctrlKey && !element.matches(":focus")) return;
    event.preventDefault();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) chart.drag(-event.deltaX);
    else chart.zoom(Math.exp(event.deltaY / (event.ctrlKey ? 100 : 600)), event.offsetX);
    chart.point(event.offsetX, event.offsetY);
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });

  const keys = {
    ArrowLeft: (stride) => chart.step(-stride),
    ArrowRight: (stride) => chart.step(stride),
    PageUp: () => chart.step(-Math.round(chart.span)),
    PageDown: () => chart.step(Math.round(chart.span)),
    Home: () => chart.step(-Infinity),
    End: () => chart.step(Infinity),
    "+": () => chart.zoom(0.8),
    "=": () => chart.zoom(0.8),
    "-": () => chart.zoom(1.25),
    Escape: () => chart.reset(),
  };
  element.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key](event.shiftKey ? 10 : 1);
  });
}
