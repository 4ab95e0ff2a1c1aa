"""What we make of whole numbers, and of a solver's bound, whatever the solver says."""

import pickle

import numpy as np
import pytest

import wellposed as wp
from wellposed import Result, Status, Verdict


def wavy():
    m = wp.Model("wavy")
    x = m.continuous("x", lower=-3, upper=6, start=5)
    m.minimize(np.sin(3 * x) + 0.1 * x**2)
    return m


def depot():
    """The best choice is n = 2 and x = 2, at 4.25."""
    m = wp.Model("depot")
    n, x = m.integer("n", lower=0, upper=5), m.continuous("x")
    m.minimize(n + 9 * (x - m.data("target", 2.5)) ** 2 + 2 * (n - 2) ** 2)
    m.constraint("room", x <= n)
    return m


def claiming(x, status=Status.CONVERGED, **claims):
    def solve(problem, run):
        return Result(x, status, **claims)

    solve.integers = True
    return solve


def test_a_global_point_is_polished_and_its_bound_is_a_claim():
    grid = np.linspace(-0.52, -0.5, 400_001)
    s = wavy().solve("scip")
    assert s["x"] == pytest.approx(grid[(np.sin(3 * grid) + 0.1 * grid**2).argmin()], abs=1e-7)
    found = wp.audit(pickle.loads(pickle.dumps(s)))
    assert (found.verdict, found.scope) == (Verdict.LOCAL_OPTIMUM, "global")
    assert "its claim" in found.summary and "as scip claims" in repr(s)
    assert s.to_dict()["bound"] == s.bound <= s.objective
    local = wavy().solve()
    assert local.bound is None and local.gap is None and wp.audit(local).scope == "local"


def test_a_global_optimum_at_a_kink_converges_without_duals():
    m = wp.Model()
    x = m.continuous("x", lower=0, upper=3)
    m.minimize(np.sin(abs(x - 1)) - 0.1 * x)
    s = m.solve("scip")
    assert s.status is Status.CONVERGED and s["x"] == pytest.approx(1) and np.isnan(s.dual("x"))
    assert wp.audit(s).scope == "global"


def test_kinks_beside_integers_make_a_linear_model():
    m = wp.Model()
    n = m.integer("n", 2, lower=-5, upper=5)
    m.minimize(abs(n - [1.3, -2.6]).sum())
    s = m.solve()
    assert s.solver == "highs" and s["n"].tolist() == [1, -3] and s.bound == pytest.approx(0.7)
    assert wp.audit(s).scope == "global"


def test_the_audit_fixes_the_integers_and_says_so():
    m = depot()
    found = wp.audit(m, {"n": 2, "x": 2})
    assert (found.verdict, found.scope) == (Verdict.LOCAL_OPTIMUM, "local")  # though convex
    assert found.summary.startswith("With the integers fixed") and found.active == ["room"]
    assert found.dual("room") == pytest.approx(9)
    assert wp.audit(m, {"n": 2, "x": 1}).verdict is Verdict.NOT_STATIONARY
    assert "with n = 3" in wp.audit(m, {"n": 4, "x": 2.5}).summary
    assert wp.audit(m, {"n": 6, "x": 2.5}).violated == {"n <= 5": 1}


def test_a_fraction_is_infeasible():
    found = wp.audit(depot(), {"n": 2.25, "x": 2})
    assert found.verdict is Verdict.INFEASIBLE and found.violated == {"n integer": 0.25}
    assert found.feasible_point is None


def test_a_big_m_excuses_no_violation():
    m = wp.Model()
    z, x = m.binary("z"), m.continuous("x", 2, lower=0, upper=1e9)
    m.minimize(x.sum())
    m.constraint("order", x[0] + 1 <= x[1] + 1e8 * (1 - z))
    assert wp.audit(m, {"z": 1, "x": [3, 3.5]}).violated == {"order": 0.5}


def test_a_conflict_says_whether_it_rests_on_the_integers():
    m = depot()
    m.constraint("need", m["x"] >= 4)
    assert "With the integers fixed" in wp.audit(m, {"n": 1, "x": 4}).summary
    m.constraint("more", m["x"] >= 7)
    found = wp.audit(m, {"n": 1, "x": 7})
    assert set(found.conflict) == {"room", "more", "n <= 5"} and "fixed" not in found.summary


@pytest.mark.parametrize(
    ("solver", "start"),
    [
        (claiming([2, 1], bound=22.25), None),  # The polish gets beyond the bound,
        (claiming([4, 2.5], bound=12), None),  # or a neighbour,
        (claiming([3, 2.5], bound=5), {"n": 2, "x": 2}),  # or the start.
        (claiming([0, 0], Status.LOCALLY_INFEASIBLE, bound=np.inf), None),
    ],
)
def test_a_refuted_bound_is_withdrawn(solver, start):
    s = depot().solve(solver, start=start)
    assert s.status is Status.FAILED and s.bound is None and s.gap is None
    assert "bound is wrong" in s.message and wp.audit(s).scope == "local"


def test_a_saddle_is_not_called_global():
    m = wp.Model()
    m.minimize(m.binary("z") - m.continuous("x", lower=-1, upper=1) ** 2)
    found = wp.audit(m.solve(claiming([0, 0], bound=0)))
    assert (found.verdict, found.scope) == (Verdict.NOT_OPTIMUM, "local")
    assert "do not bear out" in found.summary


def test_a_point_that_leans_on_a_fraction_fails():
    s = depot().solve(claiming([2.3, 2.3], bound=2.84))
    assert s.status is Status.FAILED and s["n"] == 2 and "tolerances" in s.message
    assert s.gap == pytest.approx((4.25 - 2.84) / 4.25)


def test_a_search_that_ends_with_an_open_gap_fails_unless_it_was_told_to():
    assert depot().solve(claiming([2, 2], bound=3)).status is Status.FAILED
    told = depot().solve(claiming([2, 2], bound=3), options={"gap": 0.5})
    assert told.status is Status.CONVERGED and wp.audit(told).scope == "local"


def test_sensitivities_hold_the_integers():
    found = wp.sensitivity(depot().solve())
    assert found.objective["target"] == pytest.approx(9) and found["n", "target"] == 0
    assert "with the integers fixed" in repr(found)


def test_the_filled_conditions_leave_the_integers_out():
    source = depot().solve().kkt().source()
    assert "integers are fixed" in source and r"\ne" not in source


def test_multistart_keeps_choices_of_integers_apart():
    m = wp.Model()
    m.minimize(np.cos(np.pi / 2 * m.integer("n", lower=0, upper=8)))
    optima = wp.multistart(m, [{"n": 1.5}, {"n": 6.5}, {"n": 2.5}], progress=False)
    assert sorted(s["n"] for s in optima) == [2, 6] and sum(optima.counts) == 3


def test_compare_measures_every_run_against_the_bound():
    solvers = {"ipopt": {}, "multistart": {"starts": 12}, "scip": {}}
    found = wp.compare(wavy(), solvers, progress=False)
    table = found.table.set_index("solver")
    assert table.outcome.tolist() == ["another local optimum", "best", "best"]
    value, bound = table.objective["ipopt"], table.bound["ipopt"]
    assert table.gap.tolist() == pytest.approx([(value - bound) / value, 0, 0])
    assert "claimed bound" in repr(found) and "12 starts" in table.message["multistart"]


def test_compare_drops_a_bound_that_another_run_refutes():
    solvers = {"wrong": claiming([3, 2.5], bound=5), "right": claiming([2, 2], bound=4)}
    assert wp.compare(depot(), solvers, progress=False).table.bound.tolist() == [4, 4]


def test_the_default_comparison_has_global_solvers_only_for_integers():
    assert set(wp.compare(depot(), progress=False).table.solver) == {"scip", "bonmin"}
    assert not {"scip", "bonmin"} & set(wp.compare(wavy(), progress=False).table.solver)


def test_the_shift_in_logaddexp_hinders_neither_scip_nor_a_proof():
    m = wp.Model()
    x = m.continuous("x", lower=-3, upper=3, start=1)
    m.minimize(np.logaddexp(x, -x))  # Its optimum lies where the shift changes sides.
    assert wp.certify(m.solve()).scope == "global"
    assert m.solve("scip").bound == pytest.approx(np.log(2), abs=1e-4)
