"""Ids, measures, coverage and edits stay as they were. Policy files store the ids."""

import numpy as np
import pinned
import pytest


@pytest.mark.parametrize("streamed", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", pinned.NAMES)
def test_results_are_as_pinned(name, streamed):
    found, expected = pinned.results_of(name, streamed), pinned.stored(name, streamed)
    words = -len(pinned.MEASURES)
    assert [row[:words] for row in found["candidates"]] == [
        row[:words] for row in expected["candidates"]
    ]
    measures = ([row[words:] for row in one["candidates"]] for one in (found, expected))
    np.testing.assert_allclose(*measures, rtol=1e-5, atol=1e-10)
    assert found["coverage"] == expected["coverage"]
    assert found["edits"] == expected["edits"] != []
