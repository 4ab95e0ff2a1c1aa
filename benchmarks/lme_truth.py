"""The landscapes of the LME benchmarks: basins by true steepest descent, passes by flooding."""

import numpy as np
from scipy import ndimage

import wellposed as wp

_DEPTHS = np.array([1, 1.2, 3, 3.2])


def _hartmann(A, P):
    A, P = np.array(A), 1e-4 * np.array(P)
    return lambda X: -np.exp(-(A * (X[:, None] - P) ** 2).sum(axis=2)) @ _DEPTHS


hartmann_3 = _hartmann(
    [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
    [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
)
hartmann_6 = _hartmann(
    [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8],
     [17, 8, 0.05, 10, 0.1, 14]],
    [[1312, 1696, 5569, 124, 8283, 5886], [2329, 4135, 8307, 3736, 1004, 9991],
     [2348, 1451, 3522, 2883, 3047, 6650], [4047, 8828, 8732, 5743, 1091, 381]],
)  # fmt: skip


def shekel_5(X):
    centres = np.array([[4] * 4, [1] * 4, [8] * 4, [6] * 4, [3, 7, 3, 7]])
    widths = np.array([0.1, 0.2, 0.2, 0.4, 0.4])
    return -(1 / (((X[:, None] - centres) ** 2).sum(axis=2) + widths)).sum(1)


def ackley(X):
    ripple = np.cos(2 * np.pi * X).mean(axis=1)
    return -20 * np.exp(-0.2 * np.sqrt((X**2).mean(axis=1))) - np.exp(ripple)


def branin(X):
    x, y = X.T
    valley = y - 5.1 / (4 * np.pi**2) * x**2 + 5 / np.pi * x - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x)


def goldstein_price(X):
    x, y = X.T
    first = 1 + (x + y + 1) ** 2 * (19 - 14 * x + 3 * x**2 - 14 * y + 6 * x * y + 3 * y**2)
    second = 18 - 32 * x + 12 * x**2 + 48 * y - 36 * x * y + 27 * y**2
    return first * (30 + (2 * x - 3 * y) ** 2 * second)


def rosenbrock(X):
    return (100 * (X[:, 1:] - X[:, :-1] ** 2) ** 2 + (1 - X[:, :-1]) ** 2).sum(axis=1)


def two_cones(X):
    return np.minimum(np.abs(X - 0.3).sum(axis=1), 0.2 + np.abs(X + 0.4).sum(axis=1))


BUILT_IN = ["camel", "himmelblau", "six_hump_camel", "muller_brown", "rastrigin", "network_loss"]
BUILT_IN += ["template_matching"]
CLASSIC = {
    "hartmann_3": (hartmann_3, [0] * 3, [1] * 3),
    "hartmann_6": (hartmann_6, [0] * 6, [1] * 6),
    "shekel_5": (shekel_5, [0] * 4, [10] * 4),
    "styblinski_tang": (lambda X: (X**4 - 16 * X**2 + 5 * X).sum(axis=1) / 2, [-4] * 4, [4] * 4),
}
OTHERS = {
    "ackley": (ackley, [-1.6] * 2, [1.6] * 2),
    "branin": (branin, [-5, 0], [10, 15]),
    "goldstein_price": (goldstein_price, [-2] * 2, [2] * 2),
    "two_cones": (two_cones, [-1] * 3, [1] * 3),
    "two_sines": (lambda X: np.sin(X[:, 0]) + np.sin(10 / 3 * X[:, 0]), [-2.7], [7.5]),
    "rosenbrock": (rosenbrock, [-2] * 5, [2] * 5),
}


def sample(name: str, seed: int):
    if name in BUILT_IN:
        return getattr(wp.problems, name)(seed)
    land = wp.Landscape(*(CLASSIC | OTHERS)[name], vectorized=True)
    return land.sample(seed, progress=False)


def descents(name: str, count: int, steps: int):
    """Return fresh points, f at each, and where steepest descent in the unit cube takes them.

    No step is longer than 0.005. Where the steps end short of a minimum, as along a narrow valley,
    a quasi-Newton method finishes.
    """
    s = sample(name, 0)
    X, f = s.held_out(count, seed=1)
    side, axes = s.upper - s.lower, 1e-6 * np.eye(X.shape[1])

    def at(U):
        return s.landscape.evaluate(s.lower + side * U.clip(0, 1))

    U, height, stride = (X - s.lower) / side, f.copy(), np.full(len(X), 0.005)
    for _ in range(steps):
        if not len(i := np.flatnonzero(stride > 1e-5)):
            break
        way = np.column_stack([at(U[i] - h) - at(U[i] + h) for h in axes])
        way[np.where(way > 0, U[i] >= 1, U[i] <= 0)] = 0
        way /= np.linalg.norm(way, axis=1, keepdims=True) + 1e-300
        ahead = (U[i] + stride[i, None] * way).clip(0, 1)
        lower = (there := at(ahead)) < height[i]
        U[i[lower]], height[i[lower]] = ahead[lower], there[lower]
        stride[i] = np.minimum(stride[i] * np.where(lower, 1.2, 0.5), 0.005)
    ends = s.lower + side * U
    for row in np.flatnonzero(stride > 1e-5):
        ends[row] = s.landscape.descend(ends[row])[0]
    return X, f, ends


def flooded(s, cells: int = 1_500_000):
    """Return the (k, k) heights at which the minima join on a grid, or None beyond four inputs."""
    if (p := s.X.shape[1]) > 4 or isinstance(s.landscape, wp.problems.TemplateMatching):
        return None
    count = round(cells ** (1 / p))
    grid = np.stack(np.meshgrid(*np.linspace(s.lower, s.upper, count).T, indexing="ij"), -1)
    f = s.landscape.evaluate(grid.reshape(-1, p)).reshape(grid.shape[:-1])
    homes = np.rint((s.X[s.minima] - s.lower) / (s.upper - s.lower) * (count - 1)).astype(int)
    heights = np.full((len(homes),) * 2, -np.inf)

    def joined(level):
        lakes = ndimage.label(f <= level, np.ones([3] * p))[0][tuple(homes.T)]
        return (lakes == lakes[:, None]) & (lakes > 0) | np.eye(len(lakes), dtype=bool)

    def bisect(low, high, before, after, depth):
        if depth == 0:
            heights[after & ~before] = high
        elif (after & ~before).any():
            between = joined(middle := (low + high) / 2)
            bisect(low, middle, before, between, depth - 1)
            bisect(middle, high, between, after, depth - 1)

    bisect(f.min(), f.max(), joined(f.min()), joined(f.max()), 14)
    return heights


def cluster(atoms: int) -> wp.Landscape:
    """Return the Lennard-Jones energy of some atoms, with its gradient."""
    i, j = np.triu_indices(atoms, 1)
    D = np.eye(atoms)[i] - np.eye(atoms)[j]

    def energy(X):
        r2 = ((D @ X.reshape(-1, atoms, 3)) ** 2).sum(axis=2) + 1e-12
        return 4 * (r2**-6 - r2**-3).sum(axis=1)

    def gradient(X):
        r2 = ((bonds := D @ X.reshape(-1, atoms, 3)) ** 2).sum(axis=2, keepdims=True) + 1e-12
        return (D.T @ ((24 * r2**-4 - 48 * r2**-7) * bonds)).reshape(X.shape)

    return wp.Landscape(energy, [-1.5] * 3 * atoms, 1.5, gradient=gradient, vectorized=True)


def nearest(X, minima, side):
    """Return the minimum that is nearest to each point, with the box scaled to a unit cube."""
    return np.linalg.norm((X[:, None] - minima) / side, axis=2).argmin(axis=1)


def true_basins(ends, minima, side, within: float = 0.02):
    """Return the minimum at which each descent ends, or -1 if that is none of these."""
    basin = nearest(ends, minima, side)
    return np.where(np.linalg.norm((ends - minima[basin]) / side, axis=1) < within, basin, -1)


def agreement(guess, basin) -> float:
    """Return the share of right guesses, among the points that end at a minimum that is drawn."""
    return np.mean((guess == basin)[basin >= 0])
