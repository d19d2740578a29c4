import numpy as np
import pytest

from tapeline.language import compile_script, evaluate
from tapeline.language.stacked import Stacked
from tests.support.bars import random_bars
from tests.support.scripts import ScriptMaker, inputs_for


@pytest.mark.parametrize(("count", "rows"), [(2, 1), (12, 1), (30, 20), (1000, 1), (1000, 200)])
def test_stacked_scripts_give_what_each_gives_alone(count, rows):
    scripts = [compile_script(ScriptMaker(seed).definition()) for seed in range(60)]
    needs, bars = scripts[0].needs, random_bars(count)
    for script in scripts:
        needs |= script.needs
    roots = [node for script in scripts for node in script.nodes()]
    alone = [values[-rows:] for values in evaluate(roots, inputs_for(needs, bars))]
    np.testing.assert_allclose(Stacked(roots).run(inputs_for(needs, bars), rows), alone, rtol=1e-9)
