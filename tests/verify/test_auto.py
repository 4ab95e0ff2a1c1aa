import pickle
import time

import casadi as ca
import numpy as np
import pytest

import wellposed as wp
from wellposed.solvers.run import Run
from wellposed.strategy import automatic, local


@pytest.mark.parametrize(
    ("objective", "solver"), [(ca.sum1, "highs"), (ca.sumsqr, "piqp"), (ca.logsumexp, "ipopt")]
)
def test_it_chooses_by_class_and_pays_for_one_audit(model, monkeypatch, objective, solver):
    audits, examine = [], local.examine
    monkeypatch.setattr(local, "examine", lambda *given: audits.append(1) or examine(*given))
    s = model(objective, lambda x: x[0] + 2 * x[1] >= 3, n=2, lower=0).solve("auto")
    (attempt,) = s.attempts
    assert solver in s.solver and (attempt.verdict, attempt.kept) == ("LOCAL_OPTIMUM", True)
    assert len(audits) == 1 and "LOCAL_OPTIMUM" in repr(s)
    assert wp.audit(pickle.loads(pickle.dumps(s))).scope == "global"


def test_it_steps_off_a_saddle(model):
    m = model(lambda x: x[0] ** 2 + (x[1] ** 2 - 1) ** 2, n=2, start=[1, 0])
    assert wp.audit(m.solve("ipopt")).verdict == "NOT_OPTIMUM"
    s = m.solve()
    assert np.abs(s["x"]) == pytest.approx([0, 1], abs=1e-6)
    assert [a.verdict for a in s.attempts] == ["NOT_OPTIMUM", "LOCAL_OPTIMUM"]
    assert "way down" in repr(s.attempts) and "way down" in s.attempts._repr_html_()


def test_it_moves_a_start_where_nothing_can_be_evaluated(model):
    m = model(lambda x: (ca.norm_2(x) - 1) ** 2 + x[0], n=2)
    failed = m.solve("ipopt")
    assert failed.status == "EVALUATION_ERROR" and "solve() with no solver" in repr(failed)
    assert m.solve("auto")["x"] == pytest.approx([-1.5, 0], abs=1e-6)


def test_it_does_not_suggest_itself_and_takes_no_options(model):
    m = model(lambda x: x, lambda x: x**2 <= -1)
    s = m.solve("auto")
    assert s.status == "LOCALLY_INFEASIBLE" and 'solve("auto")' not in repr(s)
    with pytest.raises(ValueError, match="Name the solver"):
        m.solve("auto", options={"mu_init": 1})


def test_its_attempts_share_the_limits():
    m = wp.problems.hs(13)
    assert m.solve("auto", max_iter=10).iterations <= 10
    s = m.solve("auto", time_limit=0.05, callback=lambda _: time.sleep(0.06))
    assert s.status == "TIME_LIMIT"
    assert len(m.solve("auto", callback=lambda iterate: True).attempts) == 1


def test_it_gives_up_once_two_plans_end_on_the_same_kink(monkeypatch):
    monkeypatch.setattr(Run, "iteration_limit", lambda *_: 100)
    m = wp.Model()
    x = m.continuous("x", 2, start=1)
    m.minimize(((x - [1, 2]) ** 2).sum() + 100 * ca.tanh(ca.norm_2(x) / 10))
    s = m.solve("auto")
    assert len(s.attempts) <= 4 and "2-norm" in s.message
    assert s["x"] == pytest.approx([0, 0], abs=1e-6)


@pytest.mark.parametrize(("owed", "cut"), [(300, False), (2, True)])
def test_a_first_attempt_keeps_the_time_unless_it_has_had_many_iterations(owed, cut, monkeypatch):
    clock, real = [0.0], time.perf_counter
    monkeypatch.setattr(time, "perf_counter", lambda: real() + clock[0])
    monkeypatch.setattr(automatic, "_LATER", owed)

    def slow(*_):
        clock[0] = min(clock[0] + 200, 600)

    s = wp.problems.hanging_chain(100).solve(time_limit=1000, callback=slow)
    assert (s.attempts[0].status is wp.Status.TIME_LIMIT) == cut
