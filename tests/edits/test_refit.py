"""The losses, and the fitters that know them only as a `Loss`."""

import numpy as np
import pytest
import zoo
from scipy.special import expit

from proxylens import to_program
from proxylens.edits.refit.leaves import boosting_pass, compiled_pass, refit_leaves
from proxylens.edits.refit.linear import refit_linear
from proxylens.edits.refit.losses import LogLoss, Pinball, SquaredError, Tweedie
from proxylens.kernels.routes import leaves_reached
from proxylens.program import Quantity

ROWS = 300


def losses():
    random = np.random.default_rng(0)
    amounts, exposure = random.uniform(2, 5, (2, ROWS, 1))
    return {
        "log loss": LogLoss(expit(amounts - 3), slope=1.7, offset=-0.4),
        "squared error": SquaredError(amounts),
        "pinball": Pinball(
            amounts * random.choice([-1, 1], (ROWS, 1)), Quantity(absolute=True, quantile=0.8)
        ),
        "Poisson": Tweedie(amounts, Quantity("log", 1.0), exposure),
        "Tweedie": Tweedie(amounts, Quantity("log", 1.5), exposure),
        "gamma": Tweedie(amounts, Quantity("log", 2.0), exposure),
    }


@pytest.mark.parametrize("name", losses())
def test_the_gradient_is_the_slope_of_the_value(name):
    loss = losses()[name].of_rows(np.arange(20)[::-1])
    scores = np.random.default_rng(1).uniform(-1, 1, (20, 1))
    gradient, curvature = loss.gradient_and_curvature(scores)
    nudges = 1e-5 * np.eye(20)[:, :, None]
    slopes = [(loss.value(scores + one) - loss.value(scores - one)) / 2e-5 for one in nudges]
    np.testing.assert_allclose(gradient[:, 0], slopes, rtol=1e-5, atol=1e-7)
    assert (curvature > 0).all()


def program_and_run(name):
    table = zoo.people(ROWS)
    program = to_program(zoo.fitted(name), table)
    return program, program.run(table)


@pytest.mark.parametrize("name", losses())
@pytest.mark.parametrize(
    ("model", "fitter"), [("logistic", refit_linear), ("lightgbm", refit_leaves)]
)
def test_each_fitter_lowers_each_loss(model, fitter, name):
    (program, run), loss = program_and_run(model), losses()[name]
    refitted = fitter(program, run, np.arange(ROWS), loss)
    assert loss.value(refitted.run(run.frame).raw) < loss.value(run.raw)


def test_the_compiled_pass_is_the_plain_one():
    (program, run), loss = program_and_run("lightgbm"), losses()["log loss"]
    trees, cells, rows = program.body, run.cells, np.arange(ROWS)
    reached = np.array(
        [leaves_reached(cells.layout, root, cells.codes, rows) for root in trees.roots[:-1]]
    )
    results = []
    for one_pass in (boosting_pass, compiled_pass):
        scores, steps = run.raw.copy(), np.zeros((trees.size, 1))
        one_pass(trees, reached, scores, loss, 250, steps)
        results.append(np.vstack([scores, steps]))
        assert steps.any()
    np.testing.assert_allclose(*results, atol=1e-12)
