from collections import Counter

import pytest

from tests.support import fuzz


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_seeded_scripts_never_crash_escape_or_see_a_later_bar():
    outcomes = Counter(map(fuzz.try_seed, range(1500)))
    assert outcomes["ran"] > 400 and outcomes["invalid"] > 400


def test_the_fuzzer_would_notice_python_being_run(monkeypatch):
    monkeypatch.setattr(fuzz, "_try", lambda *_: eval("1"))
    with pytest.raises(AssertionError, match="exec"):
        fuzz.try_seed(0)
