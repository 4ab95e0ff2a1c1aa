"""No false verdict on norms, tables and black boxes whose answer is known."""

from tests.nonsmooth_answers import audits


def test_no_claim_is_false_and_most_minima_are_confirmed():
    found = [case for seed in range(15) for case in audits(seed)]
    assert [(kind, claim) for kind, _, claim in found if claim] == []
    minima = [audit.verdict.name for kind, audit, _ in found if kind.endswith(": minimum")]
    assert minima.count("LOCAL_OPTIMUM") > 0.7 * len(minima) > 5
