import numpy as np
import pytest

import wellposed as wp


@pytest.fixture(scope="module")
def comparison():
    models = {"$qp": wp.problems.hs(35), "nlp": wp.problems.hs(71)}
    return wp.compare(models, {"_ipopt$": "ipopt", "slsqp": {}, "highs": {}})


def test_convergence_follows_each_history_to_the_best_value(comparison):
    ax = wp.plots.convergence(comparison, "$qp")
    ipopt, _, highs = (line.get_ydata() for line in ax.lines)
    assert len(ipopt) == len(comparison.solutions["$qp", "_ipopt$"].history)
    assert ipopt[-1] < 1e-6 < ipopt[0]
    assert len(highs) == 1
    assert len(ax.get_legend().get_texts()) == 3
    ax.figure.canvas.draw()
    assert len(wp.plots.convergence(comparison, "nlp", against="seconds").lines) == 2


def test_a_profile_rises_to_the_share_that_is_solved(comparison):
    ax = wp.plots.performance_profile(comparison, "iterations")
    assert [line.get_ydata()[-1] for line in ax.lines] == [1, 1, 0.5]
    wins = (comparison.ratios("iterations") == 1).mean()
    assert [line.get_ydata()[0] for line in ax.lines] == wins.tolist()
    assert all((np.diff(line.get_ydata()) >= 0).all() for line in ax.lines)
    ax.figure.canvas.draw()


def test_a_model_that_nobody_solves_can_still_be_drawn():
    nothing = wp.compare(wp.problems.tin_can(), "ipopt", parameters={"volume": 1e5})
    assert wp.plots.convergence(nothing).get_ylabel() == "violation"
    assert not wp.plots.performance_profile(nothing).lines[0].get_ydata().any()


def test_wrong_calls(comparison):
    with pytest.raises(ValueError, match="nlp"):
        wp.plots.convergence(comparison)
    with pytest.raises(ValueError, match="solve_time"):
        wp.plots.performance_profile(comparison, "speed")
    with pytest.raises(TypeError, match=r"wp\.compare"):
        wp.plots.convergence(comparison.table)
