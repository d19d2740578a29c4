import json

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from tapeline.core.table import Table, encode


@given(st.text())
@example('at("1d", close)')
def test_any_text_can_name_a_column(name):
    assert json.loads(encode(Table({name: np.array([1.5, np.nan])}))) == [{name: 1.5}, {name: None}]
