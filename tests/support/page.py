"""Short ways to use the web page in a browser."""

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"

_PIXELS = """(canvas, colour) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const [red, green, blue] = colour;
    let count = 0;
    for (let at = 0; at < data.length; at += 4) {
        count += data[at] === red && data[at + 1] === green && data[at + 2] === blue;
    }
    return count;
}"""


def card(page, heading):
    return page.get_by_role("region", name=heading, exact=True)


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def submit(scope, button, **fields):
    """Fills in fields by their names, and presses the button."""
    for name, value in fields.items():
        control = scope.locator(f'[name="{name}"]')
        if isinstance(value, bool):
            control.set_checked(value)
        elif control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(value)
        else:
            control.fill(str(value))
    press(scope, button)


def pixels(scope, colour):
    """How many of the chart's pixels are this `#rrggbb`."""
    return scope.locator("canvas").evaluate(_PIXELS, list(bytes.fromhex(colour[1:])))


def ohlc(bar):
    """A bar of the `series` format, as the legend should write it."""
    return "".join(f"{name.upper()} {bar[name]:,.2f}" for name in "ohlc")
