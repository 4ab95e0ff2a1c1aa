import json
import pickle

import numpy as np
import pandas as pd
import pytest

import wellposed as wp

COST = pd.DataFrame(
    [[2.5, 1.7, 1.8], [2.6, 1.9, 1.4]],
    pd.Index(["Seattle", "San Diego"], name="plant"),
    pd.Index(["New York", "Chicago", "Topeka"], name="market"),
)
DEMAND = pd.Series({"Topeka": 275.0, "New York": 325, "Chicago": 300})
CAPACITY = pd.Series({"San Diego": 600.0, "Seattle": 350})


def transport():
    m = wp.Model("transport")
    ship = m.continuous("ship", (COST.index, COST.columns), lower=0)
    m.minimize((COST.iloc[::-1, ::-1] * ship).sum())
    m.constraint("need", ship.sum(axis=0) >= m.data("demand", DEMAND))
    m.constraint("supply", ship.sum(axis="market") <= CAPACITY)
    return m


def test_results_come_back_under_the_labels():
    s = transport().solve("highs")
    expected = pd.DataFrame([[50, 300, 0], [275, 0, 275]], COST.index, COST.columns, float)
    pd.testing.assert_frame_equal(s["ship"], expected)
    assert s.dual("need").to_dict() == pytest.approx(
        {"New York": 2.6, "Chicago": 1.8, "Topeka": 1.4}
    )
    pd.testing.assert_series_equal(s.value(s.model["ship"].stack()), expected.stack())
    assert s.dual("ship").loc["Seattle", "Topeka"] == pytest.approx(0.5)
    assert s["demand"].equals(DEMAND) and "need[Chicago]      active     1.8" in repr(s)
    assert {"need[Chicago]", "ship[Seattle, Topeka] >= 0"} <= set(wp.audit(s).active)


def test_bounds_starts_and_parameters_are_matched_by_label():
    m = wp.Model()
    x = m.continuous(
        "x", {"a": 0, "b": 0}.keys(), upper=pd.Series({"b": 2, "a": 1}), start={"b": -2, "a": -1}
    )
    m.minimize(((x - m.data("t", {"a": 5, "b": 5})) ** 2).sum())
    assert m.solve("slsqp", max_iter=0).history["x"][0].tolist() == [-1, -2]
    s = m.solve("highs", parameters={"t": pd.Series({"b": 0.5, "a": 9})})
    assert s["x"].to_dict() == pytest.approx({"a": 1, "b": 0.5})


def test_three_labelled_axes_are_a_stacked_series():
    m, axes = wp.Model(), (["p", "q"], [2020, 2021], ["u", "v", "w"])
    target = pd.Series(np.arange(12.0), pd.MultiIndex.from_product(axes))
    x = m.continuous("x", axes, upper=target[::-1] + 1)
    m.minimize(((x - target.sample(frac=1, random_state=0)) ** 2).sum())
    s = m.solve("highs")
    pd.testing.assert_series_equal(s["x"], target, check_names=False, atol=1e-6)
    assert s.value(x.loc["q", :, "v"]).to_dict() == pytest.approx({2020: 7, 2021: 10})
    assert m.solve("highs", start=s.values).status is wp.Status.CONVERGED


def test_a_table_of_booleans_selects_pairs():
    m = transport()
    m.constraint("closed", m["ship"][COST.iloc[::-1] < 1.75] == 0)
    assert m.solve("highs").dual("closed").index.tolist() == [
        ("Seattle", "Chicago"),
        ("San Diego", "Topeka"),
    ]


def test_levels_are_matched_by_name():
    arcs = pd.MultiIndex.from_tuples([("a", "b"), ("b", "a")], names=["from", "to"])
    m = wp.Model()
    m.maximize(m.continuous("x", arcs, upper=pd.Series([1, 2], arcs).swaplevel()).sum())
    assert m.solve("highs")["x"].tolist() == [1, 2]


def test_violations_and_conflicts_name_the_labels():
    m = transport()
    m.constraint("rail", m["ship"].sum(axis=0).loc[["Chicago"]] <= 100)
    s = m.solve()
    assert s.violations().keys() <= {"need[Chicago]", "rail[Chicago]"} and "[Chicago]" in s.message
    assert sorted(wp.audit(s).conflict) == ["need[Chicago]", "rail[Chicago]"]


def test_a_dict_of_comparisons_is_one_family():
    m = wp.Model()
    x, y = m.continuous("x", ["a", "b"]), m.variable("y")
    m.minimize(((x - 5) ** 2).sum() + y**2)
    m.constraint("one", {"low": y >= 1, "high": x["a"] <= 4, "empty": sum([]) <= 1})
    m.constraint("rows", {2020: x <= 9, 2021: x <= [9, 3]})
    m.constraint("ragged", {"all": x >= -1, "sum": x.sum() >= 0})
    m.constraint("listed", (e for e in [x["b"], y]), lower=-9)
    s = m.solve("highs")
    assert s.dual("one").to_dict() == pytest.approx({"low": 2, "high": 2, "empty": 0})
    assert s.dual("rows").loc[2021].to_dict() == pytest.approx({"a": 0, "b": 4})
    assert s.dual("ragged").index.tolist() == [("all", "a"), ("all", "b"), "sum"]
    assert wp.audit(s).active == ["one[low]", "one[high]", "rows[2021, b]"]
    assert "one" in m.latex() and "ragged" in s.kkt().source()


TYPO = DEMAND.rename({"Chicago": "Chigago"})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m, x: x >= TYPO, "lacks the label 'Chicago', and has the extra label 'Chigago'"),
        (lambda m, x: DEMAND[:2] * x, "lacks the label 'Chicago'"),
        (lambda m, x: x @ TYPO, "'Chigago'"),
        (lambda m, x: x - pd.concat([DEMAND, DEMAND[:1]]), "repeats the label 'Topeka'"),
        (lambda m, x: x[1:] - x[:-1], r"\.values"),
        (lambda m, x: m["ship"] <= CAPACITY, "last axis"),
        (lambda m, x: DEMAND @ x, r"x @ series or m\.data"),
        (lambda m, x: COST @ x.values, r"x @ series or m\.data"),
        (lambda m, x: np.asarray(x), "lose these labels"),
        (lambda m, x: (x * DEMAND.replace(300, np.nan)).sum(), r"data\[Chicago\] is NaN"),
        (lambda m, x: x @ m.constant("k", DEMAND), "drop a table's labels"),
        (lambda m, x: m.parameter("k", value=DEMAND) <= x, "drop a table's labels"),
        (lambda m, x: m["ship"].cumsum(), "Pass axis"),
        (lambda m, x: COST.sub(m["ship"]), "table - X"),
        (lambda m, x: m.data("c", COST.to_dict()), "pd.DataFrame"),
        (lambda m, x: m.data("demand", DEMAND[::-1]), "their order"),
        (lambda m, x: m["ship"].stack().mul(TYPO, level="market"), "'Chigago'"),
        (lambda m, x: x.std(), "ddof"),
        (lambda m, x: x.loc["Paris"], "Paris"),
        (lambda m, x: x.reindex(["Paris"]), "'Paris'.*fill_value"),
        (lambda m, x: x.groupby({"Chicago": 1, "Topeka": 1}), "'New York' belongs to no group"),
        (lambda m, x: m.continuous("y", [1, 2, 3])[1], r"\.loc\[label\] or \.iloc"),
        (lambda m, x: m.continuous("y", ["a", "a"]), "repeats the label 'a'"),
        (lambda m, x: m.continuous("y", x.index, lower=TYPO), "lower bound of 'y' lacks"),
        (lambda m, x: m.continuous("y", x.index, upper=DEMAND * np.nan), r"NaN at \[New York\]"),
        (lambda m, x: m.solve(parameters={"demand": TYPO}), "value of 'demand' lacks"),
        (lambda m, x: m.solve(start={"ship": COST.T}), "start of 'ship' lacks"),
        (lambda m, x: m.constraint("c", {"k": x <= 1, "j": False}), r"'c\[j\]'.*false"),
    ],
)
def test_a_label_that_does_not_match_is_named(mistake, message):
    m = transport()
    with pytest.raises((ValueError, TypeError, LookupError), match=message):
        mistake(m, m["ship"].sum(axis=0))


def test_the_frame_holds_values_bounds_duals_and_slacks():
    frame = transport().solve("highs").to_frame()
    numbers = ["value", "lower", "upper", "dual", "slack"]
    assert frame.loc["need[Chicago]", numbers].tolist() == pytest.approx([300, 300, np.inf, 1.8, 0])
    assert frame.loc["supply[San Diego]", numbers].tolist() == [550, -np.inf, 600, 0, 50]
    assert frame.iloc[1, :4].tolist() == ["variable", "ship", ("Seattle", "Chicago"), 300]


def test_the_dict_survives_json_and_starts_a_model_whose_labels_are_in_another_order():
    def model(days):
        m = wp.Model()
        x = m.continuous("x", (days, pd.MultiIndex.from_product([["a"], [1, 2]])))
        m.minimize(((x - np.outer(days.day, [1, 2])) ** 2).sum() + (m.variable("format") - 1) ** 2)
        return m

    days = pd.date_range("2024-01-01", periods=3)
    stored = json.loads(json.dumps(model(days).solve("highs").to_dict(), allow_nan=False))
    assert stored["status"] == "CONVERGED" and stored["variables"]["format"]["upper"] is None
    assert model(days[::-1]).solve("slsqp", start=stored, max_iter=0).objective < 1e-9
    with pytest.raises(ValueError, match="2024-01-04"):
        model(days.shift(1)).solve(start=stored)


def test_sensitivities_come_back_under_the_labels():
    s = transport().solve()
    slopes = wp.sensitivity(s)
    assert slopes.objective["demand"].to_dict() == pytest.approx(s.dual("need").to_dict())
    moves = slopes["ship", "demand"]["Chicago"].unstack()  # Seattle is full, so it gives way.
    expected = pd.DataFrame([[-1, 1, 0], [1, 0, 0]], COST.index, COST.columns, float)
    pd.testing.assert_frame_equal(moves, expected, check_like=True, atol=1e-7)
    assert slopes.dual("need", "demand").loc["Topeka", "Chicago"] == pytest.approx(0, abs=1e-9)
    assert "demand" in repr(slopes) == repr(pickle.loads(pickle.dumps(slopes)))


def test_stock_is_carried_within_each_group_and_collections_have_values():
    index = pd.MultiIndex.from_product([[1, 2], ["p", "q"]], names=["week", "plant"])
    m = wp.Model()
    stock = m.continuous("stock", index)
    before = stock.groupby("plant").shift(1, fill_value=pd.Series({"q": 20, "p": 10}))
    m.constraint("balance", stock == before - 1)
    s = m.solve("highs")
    assert s["stock"].tolist() == [9, 19, 8, 18]
    assert s.value([stock.sum(), stock.max()]).tolist() == [54, 19]
    assert s.value(pd.Series({"all": stock.sum()})).to_dict() == s.value({"all": stock.sum()})


def test_brackets_select_a_column_that_no_row_could_be():
    s = transport().solve("highs")
    ship = s.model["ship"]
    for key in ("Chicago", ["Topeka", "Chicago"]):
        assert s.value(ship[key]).equals(s["ship"][key])
    square = wp.Model().continuous("square", (COST.index, COST.index))
    for table in (ship, square):
        with pytest.raises(IndexError, match=r"\.loc\[:, column\]"):
            table["Seattle"]


def test_a_vector_with_the_rows_labels_does_not_run_along_unlabelled_columns():
    m = wp.Model()
    stock = m.continuous("stock", (COST.index, 2))
    for slip in (lambda: stock <= CAPACITY, lambda: m.set_bounds(stock, upper=CAPACITY)):
        with pytest.raises(wp.LabelError, match="axis=0"):
            slip()
    m.set_bounds(stock, upper=wp.Array(CAPACITY)[:, None])
    m.maximize(stock.mul(CAPACITY, axis=0).sum())
    assert m.solve("highs")["stock"].loc["Seattle"].tolist() == [350, 350]
    assert (stock[:, :1] * CAPACITY).shape == (2, 2)


def test_labels_that_print_alike_give_entries_their_own_names(tmp_path):
    m = wp.Model()
    x = m.continuous("x", [1, "1", "a"], lower=[1, 2, 3])
    y = m.continuous("y", [("p", 1), ("p", "1")], lower=0)
    m.minimize(x.sum() + y.sum())
    names = ["x[1]", "x['1']", "x[a]", "y[p, 1]", "y[p, '1']"]
    assert m.solve("highs").to_frame().index.tolist() == names
    m.write(tmp_path / "m.lp")
    assert m.read_point(wp.read(tmp_path / "m.lp").solve("highs").values)["x"]["1"] == 2


def test_a_short_list_of_groups_is_not_taken_for_levels():
    x = wp.Model().continuous("x", [("a", "u"), ("b", "v")])
    with pytest.raises(ValueError, match="could be levels"):
        x.groupby([1, 0])
    with pytest.raises(wp.LabelError, match="level=name"):
        x * pd.Series({"a": 1, "b": 2})


def test_a_table_of_one_column_or_row_is_matched_by_label():
    m = wp.Model()
    x, X = m.continuous("x", COST.index), m.continuous("X", (COST.index, 1), upper=0)
    m.maximize(x.sum() + X.sum())
    for table in (CAPACITY.to_frame("most"), CAPACITY.to_frame("most").T):
        m.set_bounds(x, upper=table)
        assert m.solve("highs")["x"].to_dict() == CAPACITY.to_dict()
    with pytest.raises(wp.LabelError):
        m.set_bounds(X, upper=CAPACITY)


def test_durations_are_not_read_in_a_unit_of_pandas_choosing():
    with pytest.raises(ValueError, match="Divide by a unit"):
        wp.Model().data("travel", pd.to_timedelta(CAPACITY, "h"))


@pytest.mark.parametrize("function", [np.trace, np.diag, np.triu, np.linalg.det])
def test_a_diagonal_needs_rows_and_columns_in_one_order(function):
    X = wp.Model().continuous("X", (COST.index, COST.index[::-1]))
    with pytest.raises(wp.LabelError, match="different orders"):
        function(X)
    function(X.loc[:, X.index])


def test_tables_in_a_list_keep_their_labels():
    m, both = wp.Model(), [CAPACITY, 2 * CAPACITY[::-1]]
    X = m.continuous("X", (2, COST.index), upper=both)
    ship = m.continuous("ship", (COST.index, COST.columns), upper=wp.Array(CAPACITY)[:, None])
    m.maximize(X.sum() + ship.sum())
    data, s = m.data("both", both), m.solve("highs")
    assert s["X"]["Seattle"].tolist() == [350, 700] and (s["ship"].loc["Seattle"] == 350).all()
    for zeros in (X - both, X - data, np.block([[X[0]], [2 * CAPACITY]]) - X):
        assert not s.value(zeros).to_numpy().any()
