"""No false verdict on norms, tables, black boxes and logic whose answer is known."""

from tests import logic_answers
from tests.nonsmooth_answers import audits


def test_no_claim_is_false_and_most_minima_are_confirmed():
    found = [case for seed in range(15) for case in audits(seed)]
    assert [(kind, claim) for kind, _, claim in found if claim] == []
    minima = [audit.verdict.name for kind, audit, _ in found if kind.endswith(": minimum")]
    assert minima.count("LOCAL_OPTIMUM") > 0.7 * len(minima) > 5


def test_no_claim_about_logic_is_false_and_every_solve_ends_at_the_best_plan():
    found = [case for seed in range(4) for case in logic_answers.audits(seed)]
    assert [(kind, claim) for kind, _, claim in found if claim] == []
    assert {audit.scope for kind, audit, _ in found if kind == "logic: solved"} == {"global"}
