"""How reliably Landscape, with its defaults, finds minima that are known."""

import argparse
import itertools
import warnings

import numpy as np
from _report import table
from scipy.spatial.distance import cdist

import wellposed as wp


def lattice(*axes: list[float]) -> np.ndarray:
    """Return every combination of the axes' values."""
    return np.array(list(itertools.product(*axes)))


def cases() -> dict[str, tuple[wp.Landscape, np.ndarray]]:
    """Return each landscape with the places of its minima."""
    camel = np.array([[0, 0], [1.74755, 0.87378], [-1.74755, -0.87378]])
    himmelblau = np.array([[3, 2], [-2.8051, 3.1313], [-3.7793, -3.2832], [3.5844, -1.8481]])
    six = np.array([[0.0898, -0.7127], [1.7036, -0.7961], [1.6071, 0.5687]])
    muller_brown = np.array([[-0.5582, 1.4417], [0.6235, 0.0280], [-0.0500, 0.4667]])
    rng = np.random.default_rng(0)
    teeth = [-1.9899, -0.995, 0, 0.995, 1.9899]
    plain, units = wp.problems.himmelblau().landscape, np.array([1e-6, 1e6])
    return {
        "camel": (wp.problems.camel().landscape, camel),
        "Himmelblau": (plain, himmelblau),
        "six-hump camel": (wp.problems.six_hump_camel().landscape, np.vstack([six, -six])),
        "Müller-Brown": (wp.problems.muller_brown().landscape, muller_brown),
        "Rastrigin": (wp.problems.rastrigin().landscape, lattice(teeth, teeth[1:])),
        "Styblinski-Tang, 4 inputs": (
            wp.Landscape(lambda x: (x**4 - 16 * x**2 + 5 * x).sum() / 2, [-5] * 4, [5] * 4),
            lattice(*[[-2.9035, 2.7468]] * 4),
        ),
        "corners of a cube": (
            wp.Landscape(lambda x: -x @ x, [-1] * 3, [2] * 3),
            lattice(*[[-1, 2]] * 3),
        ),
        "Himmelblau, scales 10¹² apart": (
            wp.Landscape(lambda x: plain(x / units), -5 * units, 5 * units),
            himmelblau * units,
        ),
        "Himmelblau, NaN within 2 of the origin": (
            wp.Landscape(lambda x: plain(x) if x @ x > 4 else np.nan, [-5, -5], [5, 5]),
            himmelblau,
        ),
        "Himmelblau, noise of deviation 0.1": (
            wp.Landscape(lambda x: plain(x) + rng.normal(0, 0.1), [-5, -5], [5, 5]),
            himmelblau,
        ),
    }


def main() -> None:
    """Print a row for each landscape."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--data", help="not used")
    seeds = parser.parse_args().seeds
    rows = []
    for name, (landscape, known) in cases().items():
        width = landscape.upper - landscape.lower
        complete = false = warned = 0
        evaluations = []
        for seed in range(seeds):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                samples = landscape.sample(seed, progress=False)
            apart = cdist(samples.X[samples.minima] / width, known / width)
            close = apart < (0.02 if "noise" in name else 1e-3)
            complete += close.any(axis=0).all()
            false += len(close) - close.any(axis=0).sum()
            warned += any("budget" in str(warning.message) for warning in caught)
            evaluations.append(samples.evaluations)
        rows.append(
            {
                "landscape": name,
                "minima": len(known),
                "runs that found all": f"{complete} of {seeds}",
                "false minima": int(false),
                "runs short of budget": warned,
                "median evaluations": f"{np.median(evaluations):,.0f}",
            }
        )
    table(rows)


if __name__ == "__main__":
    main()
