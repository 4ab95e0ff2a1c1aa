import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wellposed as wp
from wellposed.models.lme import SampleError
from wellposed.models.lme.samples import label_samples

CAMEL = wp.problems.camel(0)


def label(X=CAMEL.X, f=CAMEL.f, **changes):
    return label_samples(X, f, **{"minima": CAMEL.minima, "radius": 0.4, **changes})


def test_u_and_v_of_the_papers_six_points():
    X = [[-0.5, 0.2], [0, 0], [2, 2], [0.4, 0.3], [4, 0], [4.3, 0.4]]
    f = np.array([1.0, 0.0, 5.0, 2.0, 3.0, 7.0])
    samples = label_samples(X, f, minima=[1, 4], radius=1)
    U = np.zeros((6, 6))
    U[[0, 1, 3], 1] = U[[4, 5], 4] = 1
    np.testing.assert_array_equal(samples.U.toarray(), U)
    np.testing.assert_array_equal(samples.V.toarray(), np.diag([1, 1, 0, 1, 1, 1]))
    # It is V - U, not U - V, whose rows are non-negative at minima.
    np.testing.assert_array_equal((samples.V - samples.U) @ f, [1, 0, 0, 2, 0, 4])


@pytest.mark.parametrize("cell", [np.nan, np.inf, "n/a", None])
def test_a_bad_cell_is_named_by_row_and_column(cell):
    table = pd.DataFrame(CAMEL.X, columns=["width", "{row}"]).astype(object)
    table.iloc[7, 1] = cell
    with pytest.raises(SampleError, match=r"row 7, column '\{row\}'") as caught:
        label(table)
    assert "line 9" in caught.value.describe(lambda row: f"line {row + 2}")
    assert pickle.loads(pickle.dumps(caught.value)).rows == (7,)


def test_a_minimum_with_a_lower_neighbour_names_both_rows():
    f = CAMEL.f.copy()
    f[5] = -1
    with pytest.raises(SampleError, match=r"row 0 is marked.*row 5 is lower"):
        label(f=f)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"f": np.ones(93)}, "f is constant"),
        ({"f": np.r_[CAMEL.f[:-1], np.nan]}, "f has NaN in row 92"),
        ({"f": CAMEL.f[:-1]}, "each of the 93 rows"),
        ({"X": np.ones((93, 2))}, "same point"),
        ({"X": CAMEL.X[:3], "f": CAMEL.f[:3]}, "got 3 sample"),
        ({"radius": 1.0}, "row 0 and row [12] overlap"),
        ({"radius": 0}, "positive"),
        ({"radius": [1, 2, 3, 4]}, "each of the 2 inputs"),
        ({"minima": []}, "no row is marked"),
        ({"minima": [0, 93]}, "names row 93"),
        ({"minima": [0.5]}, "row numbers"),
        ({"minima": [True, False]}, "2 flags for 93"),
        ({"bounds": ([0, 1], [1, 0])}, "cross in column 1"),
        ({"bounds": ([0, 0, 0], 1)}, "bounds must be"),
    ],
)
def test_bad_samples_are_refused(changes, message):
    with pytest.raises(SampleError, match=message):
        label(**changes)


@pytest.mark.parametrize("kind", [bool, int, float])
def test_a_column_of_flags_is_the_same_as_row_numbers(kind):
    assert label(minima=(np.arange(93) < 3).astype(kind)).minima.tolist() == [0, 1, 2]


def test_a_repeated_minimum_is_one_minimum():
    X, f = np.vstack([CAMEL.X, CAMEL.X[1]]), np.append(CAMEL.f, CAMEL.f[1])
    assert label(X, f, minima=[0, 1, 1, 2, 93]).minima.tolist() == [0, 1, 2]


def test_too_many_minima_are_refused_or_cut_to_the_deepest():
    x = np.arange(400) / 10
    f, minima = -np.cos(2 * np.pi * x) + 0.001 * np.abs(x - 20), np.arange(0, 400, 10)
    with pytest.raises(SampleError, match=r"40 minima.*max_minima=k"):
        label(x, f, minima=minima, radius=0.25)
    assert label(x, f, minima=minima, radius=0.25, max_minima=3).minima.tolist() == [190, 200, 210]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.floats(1e-6, 1e6), min_size=2, max_size=2), st.floats(-10, 10))
def test_neighbourhoods_follow_the_units_of_each_column(scale, shift):
    scale = np.array(scale)
    moved = label((CAMEL.X + shift) * scale, radius=0.4 * scale)
    np.testing.assert_array_equal(moved.owner, label().owner)


@pytest.mark.parametrize("slope", [0, 0.01])
def test_the_levels_of_an_input_that_hardly_matters_share_one_minimum(slope):
    X = (
        np.array(np.meshgrid(np.linspace(-2, 2, 9), np.linspace(-1, 1, 7), [1, 2, 3]))
        .reshape(3, -1)
        .T
    )
    assert len(label_samples(X, (X[:, :2] ** 2).sum(axis=1) + slope * X[:, 2]).minima) == 1


def test_an_even_scan_of_an_angle_needs_its_period():
    phi = np.arange(0, 360, 30)
    with pytest.raises(SampleError, match="Give its period"):
        label_samples(phi, -np.cos(np.radians(phi)), periodic=[0])
    assert label_samples(phi, -np.cos(np.radians(phi)), periodic={0: 360}).minima.tolist() == [0]


def test_a_minimum_amid_an_input_that_spans_decades_is_on_no_wall():
    C = np.logspace(-2, 4, 13)
    with pytest.warns(UserWarning, match="spans decades"):
        t = wp.read_trials({"C": C, "f": (np.log10(C) - 1) ** 2})
    assert not label_samples(t.X, t.f).on_wall.any()
