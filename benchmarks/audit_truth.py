"""The audit's verdicts on random problems whose answer is known by construction.

    python benchmarks/audit_truth.py [PROBLEMS [FIRST_SEED]]

The problems are those of tests/known_answers.py and, for every fourth seed, those with norms,
tables and black boxes of tests/nonsmooth_answers.py and with `when=` of tests/logic_answers.py.
"""

import sys
from collections import Counter, defaultdict
from itertools import chain

from _report import table, target

import wellposed as wp
from tests import logic_answers, nonsmooth_answers
from tests.known_answers import cases, mistake


def main(problems=1200, first=95_000):
    counts, wrong = defaultdict(Counter), Counter()
    for seed in range(first, first + problems):
        for case in cases(seed):
            counts[case.kind][case.audit.verdict] += 1
            if claim := mistake(case):
                wrong[claim] += 1
                print(f"wrong: seed {seed}, {case.kind}, {case.where}: {claim}", file=sys.stderr)
        others = chain(nonsmooth_answers.audits(seed), logic_answers.audits(seed))
        for kind, audit, claim in others if seed % 4 == 0 else ():
            counts[kind][audit.verdict] += 1
            if claim:
                wrong[claim] += 1
                print(f"wrong: seed {seed}, {kind}: {claim}", file=sys.stderr)
    table([{"truth": kind} | {v: counts[kind][v] for v in wp.Verdict} for kind in sorted(counts)])
    print(f"{sum(row.total() for row in counts.values()):,} audits of {problems:,} problems")
    names = ("LOCAL_OPTIMUM", "NOT_OPTIMUM", "global", "conflict")
    return all([target(f"false {name}", wrong[name], at_most=0) for name in names])  # noqa: C419


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
