"""What every command shares."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

if TYPE_CHECKING:
    from tapeline.core.settings import Settings

Flag = Annotated[bool, Parameter(negative="")]
AsJson = Annotated[bool, Parameter("--json", negative="", help="Print JSON.")]
AsCsv = Annotated[bool, Parameter("--csv", negative="", help="Print the rows as CSV.")]
Timeframe = Annotated[str | None, Parameter(("--timeframe", "--tf"))]
From = Annotated[str | None, Parameter(("--from", "--since"))]
FromOrLast = Annotated[From, Parameter(alias="--last")]
"""For a command with no `--last` of its own: a span back from now is a start too."""
To = Annotated[str | None, Parameter(("--to", "--until"))]
Account = Annotated[str | None, Parameter(help="For the owner: whose, if not your own.")]
_PAGE_ROWS = 1000


@Parameter(name="*")
@dataclass(frozen=True)
class Mode:
    offline: Flag = False
    """Contact no upstream: serve what is stored, imported or simulated."""
    demo: Flag = False
    """Offline, on simulated markets, in a data folder of its own."""

    def settings(self, **flags: Any) -> "Settings":
        from tapeline.core import logs
        from tapeline.core.settings import load_settings

        settings = load_settings(offline=self.offline or None, demo=self.demo or None, **flags)
        logs.configure(settings.log_level, settings.log_format)
        return settings

    def call(self, operation: str, /, **arguments: Any) -> Any:
        from tapeline.cli.client import call_operation

        return call_operation(self.settings(), operation, arguments)

    def every_row(self, operation: str, key: str = "data", /, **arguments: Any) -> list[Any]:
        """Of all the pages of a list."""
        rows, cursor = [], "0"
        while cursor:
            page = self.call(operation, **arguments, limit=_PAGE_ROWS, cursor=cursor)
            rows += page[key]
            cursor = page["next_cursor"]
        return rows


DEFAULT_MODE = Mode()
