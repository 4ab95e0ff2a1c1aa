import numpy as np
import pytest

import wellposed as wp
from wellposed.solvers import registry


def stops_at(x):
    def liar(problem, run):
        return wp.Result([x], wp.Status.CONVERGED, iterations=abs(x))

    return liar


def crashes(problem, run):
    raise RuntimeError("out of licences")


def test_each_kind_of_ending_is_told_apart(model):
    m = model(lambda x: 3 * x**4 - 4 * x**3 - 12 * x**2, start=3)  # minima at 2 and -1
    solvers = {"ipopt": {}, "crash": crashes, "highs": {}}
    solvers |= {f"at {x}": stops_at(x) for x in (-1, 0, 5)}
    result = wp.compare(m, solvers)
    table = result.table.set_index("solver")
    assert table.outcome.to_dict() == {
        "ipopt": "best",
        "crash": "failed",
        "highs": "unsupported",
        "at -1": "another local optimum",
        "at 0": "not an optimum",
        "at 5": "failed",
    }
    assert table.verdict["at 0"] == wp.Verdict.NOT_OPTIMUM
    assert result.best == {"test": pytest.approx(-32)}
    assert "out of licences" in table.message["crash"] and "out of licences" in repr(result)
    assert (table.loc["ipopt", ["iterations", "evaluations", "build_time", "solve_time"]] > 0).all()
    assert result.summary().loc["crash", "failed"] == 1
    ratios = result.ratios("iterations").loc["test"]
    assert ratios.tolist() == [table.iterations["ipopt"], np.inf, np.inf, 1, np.inf, np.inf]
    assert result.ratios("iterations", best_only=True).loc["test", "ipopt"] == 1


def test_a_known_optimum_shows_when_every_solver_missed_it():
    m = wp.problems.hs(44)
    start = {"x": [3, 0, 4, 0]}
    assert wp.compare(m, "uno", start=start).table.outcome.item() == "best"
    known = wp.compare(m, "uno", start=start, optima={"hs044": -15})
    assert known.table.outcome.item() == "another local optimum"


def test_best_means_highest_for_a_maximized_model():
    m = wp.Model()
    m.maximize(m.variable("x", lower=-1, upper=2) ** 2)
    outcomes = wp.compare(m, {"left": stops_at(-1), "right": stops_at(2)}).table.outcome
    assert outcomes.tolist() == ["another local optimum", "best"]


def test_the_default_solvers_are_those_that_can_take_every_model():
    qp, nlp = wp.problems.hs(35), wp.problems.hs(71)
    assert {"ipopt", "highs", "osqp"} <= set(wp.compare(qp).table.solver)
    assert not {"highs", "cyipopt"} & set(wp.compare([qp, nlp], max_iter=3).table.solver)


def test_repeated_names_and_a_solvers_own_settings():
    m = wp.problems.hs(71)
    result = wp.compare([m, m], {"full": "ipopt", "cut": {"solver": "ipopt", "max_iter": 2}})
    assert result.table.model.tolist() == ["hs071"] * 2 + ["hs071 (2)"] * 2
    assert result.table.status.tolist() == ["CONVERGED", "ITERATION_LIMIT"] * 2


def test_workers_give_the_same_table_and_know_a_registered_solver(model, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    wp.register_solver("mine", lambda problem, run: wp.Result([1], wp.Status.CONVERGED))
    m = model(lambda x: (x - 1) ** 2 + (x - 1) ** 4)
    serial, parallel = (wp.compare(m, ["ipopt", "mine"], n_jobs=n) for n in (1, 2))
    times = ["build_time", "solve_time"]
    assert serial.table.drop(columns=times).equals(parallel.table.drop(columns=times))
    assert parallel.solutions["test", "mine"].solver == "mine"
    assert parallel.solutions["test", "ipopt"].value(2 * m["x"]) == pytest.approx(2)


def test_ctrl_c_is_not_a_solvers_failure():
    def interrupted(problem, run):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        wp.compare(wp.problems.hs(71), [interrupted, "ipopt"])


def test_lme_is_a_model_like_any_other():
    table = wp.compare(wp.problems.get("lme-camel"), ["ipopt"]).table
    assert (table.verdict.item(), table.outcome.item()) == ("LOCAL_OPTIMUM", "best")


def test_a_long_comparison_is_summarized_and_names_stay_text(model):
    models = {f"<b>{i}": model(lambda x, i=i: (x - i) ** 2) for i in range(16)}
    html = wp.compare(models, {"<i>": stops_at(0), "slsqp": {}})._repr_html_()
    assert "Runs that missed" in html
    assert "<b>" not in html and "<i>" not in html


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": []}, "no models"),
        ({"models": "hs71"}, "problems.get"),
        ({"solvers": []}, "no solvers"),
        ({"solvers": ["ipopt", "snopt"]}, "Unknown solver"),
        ({"tol": -1}, "tol"),
        ({"tolerance": 1e-3}, "tolerance"),
        ({"parameters": {"p": 1}}, "no parameter"),
        ({"optima": {"hs71": 17}}, "hs071"),
    ],
)
def test_a_wrong_call_raises_instead_of_filling_the_table(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        wp.compare(**{"models": wp.problems.hs(71)} | arguments)
