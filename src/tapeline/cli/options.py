"""What every command shares."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

if TYPE_CHECKING:
    from tapeline.core.settings import Settings

Flag = Annotated[bool, Parameter(negative="")]
AsJson = Annotated[bool, Parameter("--json", negative="", help="Print JSON.")]
AsCsv = Annotated[bool, Parameter("--csv", negative="", help="Print the rows as CSV.")]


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


DEFAULT_MODE = Mode()
