"""`read_docs`: the manual, for models."""

from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import Field

import tapeline
from tapeline.core.errors import TapelineError, did_you_mean, quoted
from tapeline.operations.arguments import Arguments
from tapeline.operations.registry import Call, Markdown, Resource, Resources, operation


class DocsArguments(Arguments):
    topic: Annotated[str | None, Field(max_length=100)] = None


@cache
def _pages() -> dict[str, str]:
    package = Path(tapeline.__file__).parent
    # A wheel has the manual inside the package; a checkout has it in docs/.
    folder = package / "manual" if (package / "manual").is_dir() else package.parents[1] / "docs"
    return {page.stem: page.read_text("utf-8") for page in sorted(folder.glob("*.md"))}


def _first_sentence(page: str) -> str:
    return " ".join(page.split("\n\n")[1].split()).partition(". ")[0].rstrip(".") + "."


async def _resources(_call: Call) -> list[Resource]:
    return [
        Resource(f"tapeline://docs/{topic}", topic, _first_sentence(page))
        for topic, page in _pages().items()
    ]


@operation(
    toolset="data",
    route="GET /v1/docs/{topic}",
    scope=(),
    example={"topic": "market-data"},
    resources=(Resources("tapeline://docs/{topic}", _resources, "text/markdown"),),
)
async def read_docs(call: Call, args: DocsArguments) -> Markdown:
    """A page of the manual; with no topic, the list of pages."""
    pages, topic = _pages(), (args.topic or "index").strip().lower().removesuffix(".md")
    if topic == "index":
        lines = (f"- `{name}`: {_first_sentence(page)}" for name, page in pages.items())
        return Markdown("\n".join(["# Topics", "", *lines]))
    if page := pages.get(topic.replace("_", "-").replace(" ", "-")):
        return Markdown(page)
    raise TapelineError(
        "not_found",
        f"No page {quoted(topic)}.{did_you_mean(topic, pages)} Topics: {', '.join(pages)}.",
    )
