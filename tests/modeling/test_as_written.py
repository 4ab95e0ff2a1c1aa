"""A model is the one that was written, or is refused with the cause."""

import pickle

import casadi as ca
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special

import wellposed as wp

MASKED = np.ma.masked_equal([1.0, -999, 3], -999)
GRID = xr.DataArray([1.0, 2, 3], coords={"town": list("cab")})
TABLE = pd.DataFrame([[1.0, -2, 3], [-4, 5, 6]], list("ab"), list("uvw"), float)


def on_unknowns(function, numbers):
    m = wp.Model()
    x = m.continuous("x", tuple(getattr(numbers, "axes", numbers.shape)), start=numbers)
    m.fix("x", numbers)
    m.minimize((x**2).sum())
    return m.solve("ipopt").value(function(x))


@pytest.mark.parametrize("given, cause", [(MASKED, "mask"), (GRID, "xarray")])
@pytest.mark.parametrize(
    "use",
    [
        "x - a",
        "m.minimize(((a - x) ** 2).sum())",
        "m.constraint('c', a <= x)",
        "x @ a",
        "x + [a, a]",
        "np.maximum(x, a)",
        "m.data('d', a)",
        "m.constant('d', a)",
        "m.continuous('y', list('abc'), lower=a)",
        "m.fix('x', a)",
        "m.variable('y', 3) - a",
        "ca.fmax(x, a)",
        "x[a > 1]",
    ],
)
def test_masks_and_named_dimensions_are_never_dropped(use, given, cause):
    m = wp.Model()
    with pytest.raises(TypeError, match=f"{cause}|DataArray"):
        eval(use, {"m": m, "x": m.continuous("x", 3), "a": given, "np": np, "ca": ca})


def test_nothing_masked_and_a_single_entry_are_plain_numbers():
    found = on_unknowns(lambda x: x * np.ma.array([1.0, 2, 3]) + GRID.sel(town="a"), np.ones(3))
    assert found.tolist() == [3, 4, 5]


@pytest.mark.parametrize(
    "use",
    ["ca.sqrt(x) - s", "ca.exp(x) <= s", "ca.sqrt(x) * y", "ca.dot(x, s)", "ca.fmax(x, y)"],
)
def test_casadi_never_pairs_labels_by_position(use):
    m = wp.Model()
    names = {"x": m.continuous("x", ["a", "b"]), "y": m.continuous("y", ["b", "a"]), "ca": ca}
    with pytest.raises(wp.LabelError, match="position"):
        eval(use, names | {"s": pd.Series({"b": 9.0, "a": 1.0})})
    same = pd.Series({"a": 9.0, "b": 1.0})
    assert ca.dot(names["x"], same).is_scalar() and (ca.MX.sym("z", 2) - same).shape == (2, 1)


@pytest.mark.parametrize("how", ["sum", "mean", "max", "cumsum"])
def test_periods_of_unsorted_dates(how):
    dates = pd.to_datetime(["2024-02-10", "2024-01-05", "2024-03-02", "2024-02-01", "2024-01-25"])
    sales = pd.Series([1.0, 2, 4, 8, 16], dates)
    found = on_unknowns(lambda x: getattr(x.groupby(pd.Grouper(freq="MS")), how)(), sales)
    expected = getattr(sales.groupby(dates.to_period("M").to_timestamp()), how)()
    assert found.to_dict() == expected.to_dict()


def test_an_empty_period_has_a_sum_and_no_mean():
    sales = pd.Series([1.0, 2], pd.to_datetime(["2024-03-10", "2024-01-05"]))
    assert on_unknowns(lambda x: x.groupby(pd.Grouper(freq="MS")).sum(), sales).tolist() == [
        2,
        0,
        1,
    ]
    with pytest.raises(ValueError, match="2024-02"):
        on_unknowns(lambda x: x.groupby(pd.Grouper(freq="MS")).mean(), sales)


GAPS = np.array([[1.0, np.nan, 3], [np.nan, 0.5, 2]])


@pytest.mark.parametrize(
    "source",
    [
        "np.nansum((x - GAPS) ** 2)",
        "np.nanmean(np.exp(x * GAPS).T, axis=1)",
        "np.nanprod(x[0] + GAPS, axis=0)",
        "(x - GAPS)[~np.isnan(GAPS)]",
        "np.where(np.isnan(GAPS), 7, x / GAPS)",
        "np.linalg.vector_norm(x, axis=(0, 1), ord=1)",
        "np.linalg.vector_norm(x[None] * [[[1]], [[2]]], axis=(2, 0), ord=3, keepdims=True)",
        "np.linalg.vector_norm(x, keepdims=True)",
        "np.hypot.reduce(x[:1])",
        "x.take([4, 0])",
        "special.kl_div(abs(x), 2) + special.betaln(abs(x), 2) + special.gamma(abs(x))",
    ],
)
def test_values_are_numpys(source):
    def function(x):
        return eval(source, {"np": np, "special": special, "GAPS": GAPS, "x": x})

    found, expected = on_unknowns(function, TABLE.to_numpy()), function(TABLE.to_numpy())
    assert np.shape(found) == np.shape(expected) and found == pytest.approx(expected, 1e-12)


def test_whole_logarithms_and_roots_are_exact():
    """NumPy is no judge here: on some processors its cbrt(27) is a hair above 3."""
    whole = TABLE.to_numpy()
    for r in (np.floor, np.ceil):
        found = on_unknowns(lambda x, r=r: r(np.log2(np.exp2(5 * x))) + r(np.cbrt(x**3)), whole)
        assert (found == 6 * whole).all()


@pytest.mark.parametrize("source", ["(x - GAPS).sum()", "x <= GAPS", "np.fmax(x, GAPS)"])
def test_a_gap_that_is_not_left_out_is_named(source):
    with pytest.raises(ValueError, match=r"data\[1, 0\] is NaN"):
        eval(source, {"np": np, "GAPS": GAPS, "x": wp.Model().continuous("x", (2, 3))})


def test_a_gap_leaves_no_nan_in_the_derivatives():
    m = wp.Model()
    x = m.continuous("x", 3, start=[2, -5, 2])
    m.minimize(np.nansum(-np.log(x - [0, np.nan, 1])) + ((x - [0, -5, 0]) ** 2).sum() / 2)
    assert m.solve("ipopt")["x"] == pytest.approx([1, -5, (1 + 5**0.5) / 2])


def test_take_is_that_of_pandas():
    for take in (lambda x: x.take([1, 0]), lambda x: x.take([2, 0], axis=1)):
        pd.testing.assert_frame_equal(on_unknowns(take, TABLE), take(TABLE))


def test_infinite_and_complex_data_say_what_to_write():
    x = wp.Model().continuous("x", 2)
    for product in (lambda: x * [1, np.inf], lambda: x @ np.array([1, np.inf])):
        with pytest.raises(ValueError, match=r"infinite, and data\[1\]"):
            product()
    with pytest.raises(TypeError, match="imaginary"):
        x * 1j


@pytest.mark.parametrize("values", [[1.0, 2.0], 1.0])
def test_what_used_a_replaced_constant_must_be_declared_again(values):
    m = wp.Model()
    x = m.continuous("x", 2)
    m.minimize(((x - 2 * m.constant("target", values)) ** 2).sum())
    m.constraint("floor", x >= m["target"])
    target = m.constant("target", [5.0, 6.0], replace=True)
    with pytest.raises(ValueError, match=r"'objective' may hold .* 'target'"):
        m.solve()
    m.minimize(((x + target) ** 2).sum())
    with pytest.raises(ValueError, match="'floor' may hold"):
        m.solve()
    m.constraint("floor", x >= target, replace=True)
    assert m.solve()["x"] == pytest.approx([5, 6])


@pytest.mark.parametrize("source", ["np.sqrt(x) ** 2", "(x**0.5)[0] ** 2", "np.sqrt(x) >= 0"])
@pytest.mark.parametrize("copies", [1, 60], ids=["matrices", "scalars"])
def test_a_root_keeps_its_domain(source, copies):
    m = wp.Model()
    e = eval(source, {"np": np, "x": m.continuous("x", 2)}).sum()
    m.minimize(sum(np.sin(e + k) for k in range(copies)))
    problem = m.declaration.posed()
    inside, outside = (problem.objective(np.full(2, x)) for x in (1.0, -1.0))
    assert np.isfinite(inside) and outside != pytest.approx(inside)
    assert ">=" in source or np.isnan(outside)


def test_powers_at_zero():
    m = wp.Model()
    x, c = m.continuous("x"), m.continuous("c", start=1)
    fit = ((np.arange(3.0) ** c - [0, 1, 8]) ** 2).sum()
    m.minimize(fit + abs(x) ** 1.5 + x ** np.arange(3) @ [0, -2.5 - 1, 1])
    assert m.solve("ipopt").values == pytest.approx({"x": 1, "c": 3})


@pytest.mark.parametrize("source", ["x**2 - x**1.5", "1e3 * x**2 - x**1.5", "x**2 - abs(x)**1.5"])
def test_an_infinite_curvature_at_zero_is_not_taken_for_none(source):
    m = wp.Model()
    m.minimize(eval(source, {"x": m.continuous("x", lower=None if "abs" in source else 0)}))
    assert wp.audit(m, {"x": 0}).verdict is not wp.Verdict.LOCAL_OPTIMUM


@pytest.mark.parametrize("labels", [0, [], (2, 0)])
def test_empty_variables_data_and_constraints(labels, tmp_path):
    m = wp.Model()
    x, none = m.continuous("x", 2, lower=0), m.continuous("none", labels, lower=0)
    price = m.data("price", np.zeros(none.shape), shape=labels)
    m.minimize(x @ [2, 3] + (none * price).sum())
    m.constraint("need", x.sum() + none.sum() >= m.data("wanted", 6))
    m.constraint("nothing", x[[]] == 0)
    m.constraint("cap", none <= 1)
    m.constraint("total", none.sum() <= 1)
    s = pickle.loads(pickle.dumps(m.solve()))
    assert s.objective == pytest.approx(12) and s["none"].shape == none.shape
    assert s.dual("nothing").shape == (0,) and wp.audit(s).scope == "global"
    assert len(s.to_frame()) == 4 and s.to_dict() and not s.violations()
    assert all([repr(m), repr(s), s._repr_html_(), m.latex(), m.kkt().source(), s.kkt().source()])
    assert repr(wp.sensitivity(s)) and wp.certify(s).proved and m.solve(start=s.to_dict())
    for name in ("a.nl", "a.lp"):
        m.write(tmp_path / name)
        assert wp.read(tmp_path / name).solve().objective == pytest.approx(12)


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_a_proof_is_about_the_digits_of_the_answer(unit):
    m = wp.Model()
    x, y = m.continuous("x", start=unit), m.continuous("y", start=unit)
    m.constraint("product", x * y == 1e-14 * unit**2)
    m.constraint("difference", y - x == 0.1 * unit)
    assert wp.certify(m, {"x": 1e-13 * unit, "y": 0.1 * unit}).proved
    assert not wp.certify(m, {"x": 1e-9 * unit, "y": 0.1 * unit}).proved
