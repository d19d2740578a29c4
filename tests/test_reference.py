"""docs/tools.md is what the registry says. `python -m tests.test_reference` writes it."""

from pathlib import Path

from tapeline.core.caller import SCOPES
from tapeline.operations.registry import TOOLSETS, operations

PAGE = Path(__file__).parents[1] / "docs" / "tools.md"
INTRODUCTION = """\
# Tools and routes

Every operation, with its REST route and the scope that it needs. `tools/list` and
`/v1/openapi.json` have the arguments, and [fields](fields.md) has a route for each field.
"""


def _row(operation, *first_cells):
    scopes = "all" if len(operation.scopes) == len(SCOPES) else ", ".join(sorted(operation.scopes))
    route = operation.route.replace(":path}", "}")
    summary = operation.description.partition(". ")[0].rstrip(".").replace("|", "\\|")
    return f"| {' | '.join([*first_cells, f'`{route}`', scopes, summary])} |"


def page():
    lines = [INTRODUCTION]
    for toolset in TOOLSETS:
        tools = [each for each in operations().values() if each.toolset == toolset]
        lines += [f"## Toolset `{toolset}`\n", "| Tool | Route | Scope | Does |", "|---" * 4 + "|"]
        lines += [*(_row(tool, f"`{tool.name}`") for tool in tools), ""]
    others = [each for each in operations().values() if not (each.toolset or each.field_route)]
    lines += ["## REST only\n", "| Route | Scope | Does |", "|---" * 3 + "|"]
    lines += map(_row, sorted(others, key=lambda each: (each.path, each.method)))
    return "\n".join(lines) + "\n"


def test_the_page_is_current():
    assert PAGE.read_text("utf-8") == page(), "run python -m tests.test_reference"


def test_there_are_32_tools():
    assert sum(each.toolset is not None for each in operations().values()) == 32


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
