import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wellposed as wp
from wellposed.models.lcc import coding_quality, linearization_bound, quality_curve


@given(st.integers(0, 10**6), st.integers(1, 6), st.floats(0, 3), st.booleans(), st.floats(0.1, 4))
def test_the_linearization_lemma(seed, d, locality, sum_to_one, frequency):
    """A wave of frequency ω has α = ω and β = ω² / 2."""
    rng = np.random.default_rng(seed)
    X, B, direction = rng.normal(size=(50, d)), rng.normal(size=(30, d)), rng.normal(size=d)

    wave = frequency * direction / np.linalg.norm(direction)

    def f(points):
        return np.sin(points @ wave + seed)

    codes = wp.lcc_encode(X, B, locality, sum_to_one)
    bound = linearization_bound(X, B, codes, frequency, frequency**2 / 2)
    if not sum_to_one:
        bound += np.abs((f(X) - np.cos(X @ wave + seed) * (X @ wave)) * (1 - codes @ np.ones(30)))
    assert (np.abs(f(X) - codes @ f(B)) <= bound + 1e-12).all()


def test_the_bound_is_attained_by_a_parabola():
    X, B = np.array([[0.25], [0.5]]), np.array([[0.0], [1.0]])
    codes = np.hstack([1 - X, X])
    np.testing.assert_allclose(linearization_bound(X, B, codes), (codes @ B**2 - X**2).ravel())


def test_the_bound_fails_for_codes_that_do_not_sum_to_one():
    X, B, codes = [[1.0]], [[2.0]], np.array([[0.5]])
    assert abs(100 - codes @ [100]) > linearization_bound(X, B, codes)


def test_quality_weighs_its_two_terms():
    assert coding_quality([[3, 4]], [[0, 0]], [[-2]], alpha=10, beta=1) == 10 * 5 + 2 * 25
    with pytest.raises(ValueError, match="shapes"):
        coding_quality([[3, 4]], [[0, 0]], [[1, 0]])


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_quality_falls_at_the_rate_of_the_intrinsic_dimension(dimension):
    rng = np.random.default_rng(0)
    X = rng.random((2500, dimension)) @ np.linalg.qr(rng.normal(size=(20, dimension)))[0].T
    quality, found = quality_curve(X, [16, 32, 64, 128], alpha=0, solver="direct")
    assert (np.diff(quality) < 0).all()
    assert found == pytest.approx(dimension, rel=0.2)
