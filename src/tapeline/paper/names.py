"""What a book may be called."""

import re

from tapeline.core.errors import TapelineError, quoted

MAIN = "main"
_NAME = re.compile(r"[^\W_][\w. -]{0,63}")


def book_name(text: str) -> str:
    """Without regard to case, so that `Main` is not a second book."""
    if not _NAME.fullmatch(name := text.strip().lower()):
        raise TapelineError(
            "invalid_parameter",
            f"{quoted(text)} cannot name a book. Use up to 64 letters, digits, spaces, `.`, `_` "
            "and `-`, a letter or digit first.",
            param="book",
        )
    return name
