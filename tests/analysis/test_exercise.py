import numpy as np
import pandas as pd
import pytest

import wellposed as wp

PRICES = pd.Series({"oak": 4.0, "pine": 1e-9})


@pytest.mark.parametrize(
    ("answer", "expected", "message"),
    [
        (0.6667, 2 / 3, "Correct"),
        (0, 0.0, "Correct"),
        (0, 3.8e-9, "Correct"),
        ([0, 0], [3.8e-9, -2e-8], "Correct"),
        ([4, 3e-9], [4, 1e-9], "Correct"),
        ([1e6, 0], [1e6, 0.5], "1 of 2"),
        (9e-4, 0, "too large"),
        ({"pine": 0, "oak": 4}, PRICES, "Correct"),
        (["b", "a"], {"a", "b"}, "Correct"),
        ("CONVERGED", wp.Status.CONVERGED, "Correct"),
        (..., 1, "Not answered"),
        ({"oak": ..., "pine": 0}, PRICES, "Not answered"),
        (0.67, 2 / 3, "more digits"),
        (-2, 2, "sign"),
        (3e-9, 1e-9, "too large"),
        (np.nan, 1, "NaN"),
        ([1, 5], [1, 2], "1 of 2"),
        (1, [1, 1], "shape"),
        ({"oak": 4}, PRICES, "'pine'"),
        ("four", 4, "a number"),
        ("ab", {"a", "b"}, "Not yet"),
        (False, True, "Not yet"),
    ],
)
def test_feedback(answer, expected, message):
    found = wp.check_answer(answer, expected, hint="Think.")
    assert message in repr(found) and bool(found) == (message == "Correct")
    assert ("Think." in found.message) == found.message.startswith("Not yet")


def test_what_passes_for_zero_can_be_set():
    assert wp.check_answer(0, 7e-5, zero=1e-3) and not wp.check_answer(0, 1e-9, zero=0)
    with pytest.raises(ValueError, match="zero must"):
        wp.check_answer(0, 0, zero=-1)
