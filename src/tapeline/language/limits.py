"""What one script may ask for. docs/language.md states each of these."""

SOURCE_CHARACTERS = 20_000
NESTING = 100
"""Levels of expression and block inside one another, through functions and `use` too."""
EXPRESSIONS = 20_000
"""Expressions checked, counting a function's or a used script's once for each call."""
OUTPUTS = 64
OTHER_SERIES = 16
"""Different `at`, `of` and field series."""
USE_DEPTH = 5
OFFSET = 100_000
BARS = 5_500_000
"""Bars in one series, warm-up included."""
STEPS_PER_BAR = 100_000
STEPS = 1_000_000_000
MEMORY_BYTES = 1 << 30
CPU_SECONDS = 20.0
