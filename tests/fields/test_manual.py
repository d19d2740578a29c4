"""The manual's table of fields is the catalogue's. Run this file to write it anew."""

import re
from pathlib import Path

from tapeline.fields.field import catalogue

PAGE = Path(__file__).parents[2] / "docs" / "fields.md"
TABLE = re.compile(r"^\| Field \| Contents .*?\n(?=\n)", re.MULTILINE | re.DOTALL)


def line(field):
    steps = field.timeframes
    cells = (
        f"`{field.name}`",
        field.contents,
        ", ".join(filter(None, [field.target, *field.takes])),
        steps if steps == "any" else f"{steps[0]} to {steps[-1]}" if steps else "",
        f"{field.ceiling:,} {field.counts}" if field.counts else "",
        "yes" * field.has_history,
        f"`{field.route}`",
    )
    return f"| {' | '.join(cells)} |\n"


def table():
    head = "| Field | Contents | Takes | Timeframes | Up to | History | Route |\n" + "|---" * 7
    fields = sorted(catalogue().values(), key=lambda field: field.family)
    return f"{head}|\n" + "".join(map(line, fields))


def test_the_table_of_fields_is_the_catalogues():
    assert TABLE.search(PAGE.read_text("utf-8"))[0] == table(), f"Run python {__file__}"


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(lambda _: table(), PAGE.read_text("utf-8")), "utf-8")
