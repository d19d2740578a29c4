"""Run tapeline from a checkout, with nothing set up but Python.

python run.py serve     any tapeline command
python run.py test      the tests; further arguments go to pytest
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extra):
    """Install into .venv, unless that was done for this pyproject.toml."""
    stamp, wanted = ENVIRONMENT / f"installed{extra}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing into {ENVIRONMENT}. This takes a few minutes, once.", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "install", "-q", "--disable-pip-version-check", "-e", f".{extra}"]
    if subprocess.call(pip, cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed; pip's message is above.")
    stamp.write_bytes(wanted)


def main(arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("tapeline needs Python 3.11 or newer.")
    if arguments[:1] == ["test"]:
        install("[dev]")
        os.chdir(ROOT)
        command = [PYTHON, "-m", "pytest", "-n", "auto", "--dist", "loadscope", *arguments[1:]]
    else:
        install("")
        command = [PYTHON, "-m", "tapeline", *arguments]
    if os.name == "nt":  # Its exec does not wait.
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)


main(sys.argv[1:])
