"""`tapeline init`."""

import re
from pathlib import Path

from cyclopts import App

from tapeline.cli.options import AsJson
from tapeline.cli.output import print_json

_START, _END = "<!-- tapeline -->", "<!-- /tapeline -->"
_FOR_AGENTS = f"""{_START}
## Trading scripts

Each `scripts/SLUG.tl` is a tapeline script. Before writing one, read the language:
`tapeline call read_docs '{{"topic": "language"}}'`.

- `tapeline scripts validate` checks them, and gives each mistake's line and fix.
- `tapeline run SLUG --on BTCUSDT --tf 1h --last 90d` tests one on history.
- `tapeline scripts push` saves new versions, for alerts and scans. `pull` and `diff` go with it.

Each takes `--json`.
{_END}"""


def register(app: App) -> None:
    app.command(init)


def init(folder: Path = Path(), /, *, as_json: AsJson = False) -> None:
    """Make a folder for scripts, with notes for coding agents. It can be run again."""
    from tapeline.cli.project import MANIFEST, Project, read_text, write_text

    project = Project.at(folder)
    notes = {
        path: read_text(path) if path.exists() else ""
        for path in (folder / "AGENTS.md", folder / "CLAUDE.md")
    }
    project.save()
    project.folder.mkdir(exist_ok=True)
    for path, text in notes.items():
        # A start that has lost its end is left alone, with the user's text after it.
        block = re.compile(f"{_START}(?:(?!{_START}).)*?{_END}", re.DOTALL)
        if block.search(text):
            write_text(path, block.sub(_FOR_AGENTS, text))
        else:
            write_text(path, f"{text.rstrip()}\n\n{_FOR_AGENTS}\n".lstrip("\n"))
    written = [str(path) for path in (folder / MANIFEST, project.folder, *notes)]
    if as_json:
        print_json({"written": written})
    else:
        print(f"Wrote {', '.join(written)}. Next: tapeline scripts new NAME")
