import argparse
import os
import pkgutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks import report

_SUPPORT = {"__main__", "measure", "report"}


def run_area(area: str, write: bool) -> None:
    module = import_module(f"benchmarks.{area}")
    rows = []
    with tempfile.TemporaryDirectory() as home:
        os.environ["TAPELINE_HOME"] = home
        for row in module.rows():
            print(row.line(), flush=True)
            rows.append(row)
    if write:
        report.write_section(area, report.section(area, module.__doc__, rows))


def main() -> None:
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    known = [module.name for module in found if module.name not in _SUPPORT]
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(known))
    parser.add_argument("--write", action="store_true", help="put the figures in docs/speed.md")
    given = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Starts are timed as users have them.
    if len(given.areas) == 1:
        return run_area(given.areas[0], given.write)
    # A process for each, so that one area's imports and memory do not count against the next.
    command = [sys.executable, "-m", "benchmarks", *["--write"] * given.write]
    failed = [area for area in given.areas or known if subprocess.call([*command, area])]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


main()
