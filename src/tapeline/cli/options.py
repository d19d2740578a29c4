"""What every command shares."""

import logging
import sys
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
        from tapeline.core.settings import load_settings

        settings = load_settings(offline=self.offline or None, demo=self.demo or None, **flags)
        logging.basicConfig(stream=sys.stderr, format="%(asctime)s %(levelname)s %(message)s")
        # Only our own: libraries' debug lines hold URLs and headers, and so secrets.
        logging.getLogger("tapeline").setLevel(settings.log_level.upper())
        return settings


DEFAULT_MODE = Mode()
