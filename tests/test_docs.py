"""The manual's commands work, in the order that a page gives them, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from tapeline.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def commands(block):
    """Each `tapeline` command's words. One may go on over several lines."""
    for start in re.finditer(r"^tapeline ", block, re.MULTILINE):
        text = block[start.start() :].replace("\\\n", " ")
        for end in re.finditer(r"\n", text):
            try:
                yield shlex.split(text[: end.start()], comments=True)
                break
            except ValueError:
                continue  # The line ends inside a quotation.


def has_commands(page):
    blocks = _BLOCK.findall(page.read_text("utf-8"))
    return any(kind == "sh" and any(commands(block)) for kind, _, block in blocks)


@pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")
@pytest.mark.parametrize("page", [*filter(has_commands, PAGES)], ids=lambda page: page.name)
def test_the_commands_work_on_a_demo_folder(page, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TAPELINE_DEMO", "1")
    for kind, title, block in _BLOCK.findall(page.read_text("utf-8")):
        if title:
            Path(title).parent.mkdir(exist_ok=True)
            Path(title).write_text(block, "utf-8")
        for words in commands(block) if kind == "sh" else ():
            monkeypatch.setattr("sys.argv", words[: words.index(">")] if ">" in words else words)
            with pytest.raises(SystemExit) as ended:
                main()
            assert not ended.value.code, f"{shlex.join(words)}\n{capfd.readouterr().err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"]\((?!https?:|#)([^)#\s]+)", _BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []
