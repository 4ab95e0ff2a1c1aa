"""Feedback on the answer to an exercise, which does not give the answer away."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from wellposed.declaration import labels
from wellposed.nlp.tolerances import EXACT, TOLERANCE


@dataclass(frozen=True)
class Feedback:
    """It is true if the answer is correct, and displays its `message`."""

    correct: bool
    message: str

    def __bool__(self) -> bool:
        return self.correct

    def __repr__(self) -> str:
        return self.message


def _blank(answer: Any) -> bool:
    if isinstance(answer, Mapping | list | tuple | set):
        return any(map(_blank, answer.values() if isinstance(answer, Mapping) else answer))
    return answer is None or answer is ...


def _numeric_fault(answer: Any, expected: Any, tolerance: float, zero: float) -> str:
    wanted = np.asarray(expected, float)
    if not (wanted.size and np.isfinite(wanted).all()):
        raise ValueError(f"The expected answer must be finite numbers, not {expected!r}.")
    try:
        if isinstance(expected, labels.TABLES):
            answer = labels.arranged(answer, wanted.shape, tuple(expected.axes), "Your answer")
        given = np.asarray(answer, float)
    except labels.LabelError as error:
        return str(error)
    except (TypeError, ValueError):
        return "The answer should be a number, or an array of numbers."
    if given.shape != wanted.shape:
        return f"The answer should have shape {wanted.shape}, not {given.shape}."
    allowed, size = tolerance * np.abs(wanted), np.abs(wanted).max()
    # Small numbers differ as any others do, unless a zero or a larger entry shows them as noise.
    small = np.maximum(np.abs(given), np.abs(wanted)) <= max(zero, EXACT * size)
    noise = small & ((given == 0) | (wanted == 0) | (size > zero))
    if (right := noise | (np.abs(given - wanted) <= allowed)).all():
        return ""
    if (right | (np.abs(given + wanted) <= allowed)).all():
        return "Check the sign."
    if (right | (np.abs(given - wanted) <= 10 * allowed)).all():
        return "That is close. Keep more digits."
    if wanted.ndim:
        return f"Entries that are right: {right.sum()} of {right.size}."
    return (
        f"That is too {'large' if given > wanted else 'small'}." if given == given else "It is NaN."
    )


def check_answer(
    answer: Any, expected: Any, *, tolerance: float = 1e-3, zero: float = TOLERANCE, hint: str = ""
) -> Feedback:
    """Say whether an `answer` is right, and else give the `hint`. `...` is no answer yet.

    Numbers must agree to the relative `tolerance`, and one no larger than `zero` passes for 0,
    as the dual of an inactive constraint should. Tables are matched by label. Text, truth values
    and sets must be equal. Let the toolkit compute `expected`, so that a student who reads the cell
    does not see it.
    """
    if not (isinstance(tolerance, Real) and 0 < tolerance < 1):
        raise ValueError(f"tolerance must lie between 0 and 1, not {tolerance!r}.")
    if not (isinstance(zero, Real) and 0 <= zero < np.inf):
        raise ValueError(f"zero must be a finite number that is not negative, not {zero!r}.")
    if _blank(answer):
        return Feedback(False, "Not answered yet.")
    if isinstance(expected, set):
        listed = pd.api.types.is_list_like(answer)
        right = listed and set(answer) == expected
    elif isinstance(expected, str | bool | np.bool_):
        right = np.ndim(answer) == 0 and bool(answer == expected)
    else:
        expected = pd.Series(expected) if isinstance(expected, Mapping) else expected
        fault = _numeric_fault(answer, expected, tolerance, zero)
        right, hint = not fault, f"{fault} {hint}"
    return Feedback(right, "Correct." if right else f"Not yet. {hint}".strip())
