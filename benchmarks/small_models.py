"""The default solve of a freshly declared small model, with its audit, beside "ipopt" alone.

python benchmarks/small_models.py
"""

import sys
from functools import partial

import numpy as np
from _report import cpu_timed, target

import wellposed as wp

TEACHING = ["tin-can", "portfolio", "hanging-chain", "rocket-car", "circle-packing"]


def main():
    times = []
    for name in TEACHING + [name for name in wp.problems.names() if name.startswith("hs")]:
        rounds = [
            [cpu_timed(partial(wp.problems.get(name).solve, how))[0] for how in ("auto", "ipopt")]
            for _ in range(5)
        ]
        times.append(np.min(rounds, axis=0))
    default, alone = np.transpose(times)
    print(f"{len(times)} models: {np.median(default):.4f} s and {np.median(alone):.4f} s")
    return target('median of solve() / solve("ipopt")', np.median(default / alone), at_most=1.5)


if __name__ == "__main__":
    sys.exit(not main())
