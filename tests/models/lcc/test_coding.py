import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wellposed.models.lcc import Coder

MODES = [{"sum_to_one": s, "positive": p} for s in (False, True) for p in (False, True)]
every_mode = pytest.mark.parametrize("mode", MODES, ids=str)


def kkt_error(X, B, codes, locality, sparsity=0.0, sum_to_one=False, positive=False):
    """The worst violation of the optimality conditions, relative to the terms in them."""
    worst = 0.0
    for x, phi in zip(X, codes.toarray(), strict=True):
        w = locality * ((x - B) ** 2).sum(axis=1) + sparsity
        A, x = (B - x, 0 * x) if sum_to_one else (B, x)
        pull, on = 2 * A @ (x - phi @ A), phi != 0
        if sum_to_one:
            assert phi.sum() == pytest.approx(1, abs=1e-11 * np.abs(phi).sum())
            pull -= (pull - w * np.sign(phi))[on].mean()
        assert not positive or phi.min() >= 0
        off = (pull if positive else np.abs(pull)) - w
        error = np.where(on, np.abs(pull - w * np.sign(phi)), off).max()
        size = max((A**2).sum(axis=1).max(), x @ x) * (1 + np.abs(phi).sum()) + w.max()
        worst = max(worst, error / (size or 1))
    return worst


def awkward(kind, rng, count, d):
    B, X = rng.normal(size=(count, d)), rng.normal(size=(12, d))
    match kind:
        case "duplicates":
            B = B[rng.integers(0, 1 + count // 3, count)]
        case "near duplicates":
            B = B[rng.integers(0, 1 + count // 3, count)] + 10.0 ** -rng.integers(4, 14) * B
        case "collinear":
            B = B[:, :1] * X[0] + X[1]
        case "grid":
            B, X = np.round(B), np.round(2 * X) / 2
        case "far":
            shift = 10.0 ** rng.integers(1, 8) * rng.normal(size=d)
            B, X = B + shift, X + shift
        case "uneven columns":
            scale = 10.0 ** rng.uniform(-3, 3, d)
            B, X = B * scale, X * scale
        case "uneven rows":
            B *= 10.0 ** rng.uniform(-3, 3, (count, 1))
        case "zero anchor":
            B[0] = 0
    return np.vstack([X, B[:2], np.zeros(d), B[:2].mean(axis=0)]), B


KINDS = ["plain", "duplicates", "near duplicates", "collinear", "grid", "far", "zero anchor"]
KINDS += ["uneven columns", "uneven rows"]


@settings(max_examples=300)
@given(
    st.sampled_from(KINDS),
    st.sampled_from([1, 2, 5, 17, 60, 300]),
    st.sampled_from([1, 2, 3, 8, 30]),
    st.sampled_from([(0, 0), (1e-6, 0), (0.1, 0), (1, 0), (100, 0), (0, 0.3), (0.1, 0.1)]),
    st.sampled_from(MODES),
    st.integers(0, 10**6),
)
def test_codes_meet_the_kkt_conditions(kind, count, d, weights, mode, seed):
    X, B = awkward(kind, np.random.default_rng(seed), count, d)
    codes = Coder(B, weights[0], sparsity=weights[1], **mode).encode(X)
    assert codes.has_canonical_format
    assert kkt_error(X, B, codes, *weights, **mode) < 1e-8
