"""Commands for people. Each module in `commands/` has `register(app)`, and imports little."""

import gc
import os
import sys

from cyclopts import App, CycloptsError

from tapeline import __version__
from tapeline.core.errors import CODES, TapelineError
from tapeline.core.parts import modules_of


def main() -> None:
    # Searching new modules for garbage, and threads for matrices, would slow every start.
    gc.set_threshold(20_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    app = App("tapeline", "A self-hosted market server for AI agents.", version=__version__)
    for module in modules_of(f"{__name__}.commands"):
        module.register(app)
    try:
        app(exit_on_error=False)
    except CycloptsError:
        sys.exit(CODES["invalid_request"].exit_code)
    except TapelineError as error:
        print(f"Error {error.general_code}: {error.message}", file=sys.stderr)
        sys.exit(error.exit_code)
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        gc.freeze()  # Spares the interpreter one more search as it exits.
