"""A first audit compiles its kernels in two processes, and a later one compiles nothing."""

import json
import os
import subprocess
import sys

import pytest

AUDIT = """
import json, sys
import lightgbm, numpy as np, pandas as pd, proxylens
from proxylens.kernels import ahead

random = np.random.default_rng(0)
group = random.random(3000) < 0.4
x = pd.DataFrame({"area": random.normal(1.5 * group), "income": random.normal(size=3000)})
merit = x["income"] - x["area"] + random.logistic(size=3000)
learners = {"cutoff": (lightgbm.LGBMClassifier, merit > 0), "outputs": (lightgbm.LGBMRegressor, merit)}
kind, label = learners[sys.argv[1]]
model = kind(n_estimators=40, verbose=-1).fit(x, label)
verdict = proxylens.audit(model, x.assign(group=group), "group").verdict
kernels = ahead.FOR_HEAD[sys.argv[1]] | ahead.FOR_ALL_TREES
print(json.dumps([verdict, {k.__name__: len(k.stats.cache_misses) for k in kernels}]))
"""


@pytest.mark.slow
@pytest.mark.parametrize(("head", "sweep"), [("cutoff", "sweep"), ("outputs", "sweep_outputs")])
def test_each_kernel_is_compiled_once_and_the_sweep_elsewhere(head, sweep, tmp_path):
    # Optimising kernels that run once is wasted, but with none at all they cannot be kept.
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2", "NUMBA_OPT": "1"}

    def audited():
        command = sys.executable, "-c", AUDIT, head
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, check=True)
        return json.loads(done.stdout)

    verdict, compiled = audited()
    assert (verdict, compiled[sweep], compiled["fill_table"]) == ("found", 0, 1)
    # pandas 3 gives arrays that cannot be written, which are a type of their own.
    assert max(count for name, count in compiled.items() if name != "bins_of") == 1
    verdict, compiled = audited()
    assert (verdict, sum(compiled.values())) == ("found", 0)
