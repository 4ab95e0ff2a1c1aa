"""Models with a story, each of which has an answer that can be checked by hand."""

from numbers import Integral

import numpy as np

from wellposed.frontend.model import Model

MAX_PIECES = 1_000_000


def _count(value: int, what: str, least: int) -> int:
    if not isinstance(value, Integral) or not least <= value <= MAX_PIECES:
        raise ValueError(f"{what} must be a whole number from {least} to {MAX_PIECES:,}: {value!r}")
    return int(value)


def hanging_chain(links: int = 40) -> Model:
    """A chain of equal rigid `links` hangs between two hooks, and settles into a catenary.

    The hooks are at (0, 0) and (1, 0), and `x` and `y` place the joints between them. The
    objective is the height of the centre of mass. The parameter `length` is 1.5; below 1 the
    chain cannot reach. The duals of `links` are proportional to the tensions.
    """
    n = _count(links, "links", 2)
    along = np.arange(1, n) / n
    m = Model("hanging chain")
    x = m.continuous("x", n - 1, start=along)
    y = m.continuous("y", n - 1, start=-2 * along * (1 - along))
    length = m.data("length", 1.5)
    dx, dy = np.diff(x, prepend=0, append=1), np.diff(y, prepend=0, append=0)
    m.minimize(y.sum() / n)
    m.constraint("links", n**2 * (dx**2 + dy**2) == length**2)
    return m


def rocket_car(steps: int = 40) -> Model:
    """Drive a car from rest to rest in the least time: optimal control with a bang-bang answer.

    The thrust lies in [-1, 1] and is constant within each of the `steps`. The parameters are
    `distance` (1) and `speed_limit` (0.8). As the steps get finer, the time tends to
    distance / speed_limit + speed_limit, or to 2 sqrt(distance) if the limit is never reached.
    """
    n = _count(steps, "steps", 2)
    m = Model("rocket car")
    time = m.continuous("time", lower=0, start=3)
    position = m.continuous("position", n + 1, start=np.linspace(0, 1, n + 1))
    speed = m.continuous("speed", n + 1, start=1 / 3)
    thrust = m.continuous("thrust", n, lower=-1, upper=1)
    distance, limit = m.data("distance", 1), m.data("speed_limit", 0.8)
    m.minimize(time)
    m.constraint("motion", np.diff(position) == time / n * (speed[:-1] + speed[1:]) / 2)
    m.constraint("acceleration", np.diff(speed) == time / n * thrust)
    m.constraint("departure", np.stack([position[0], speed[0]]) == 0)
    m.constraint("arrival", position[n] == distance)
    m.constraint("halt", speed[n] == 0)
    m.constraint("limit", speed <= limit)
    return m


def tin_can() -> Model:
    """Hold a given volume with the least tin: the best can is as tall as it is wide.

    Lengths are in centimetres and the parameter `volume` is 330. The dual of `capacity` is the
    tin that one more millilitre costs.
    """
    m = Model("tin can")
    r = m.continuous("r", lower=1, upper=8, start=2)
    h = m.continuous("h", lower=1, upper=16, start=14)
    volume = m.data("volume", 330)
    m.minimize({"lids": 2 * np.pi * r**2, "wall": 2 * np.pi * r * h})
    m.constraint("capacity", np.pi * r**2 * h >= volume)
    return m


def portfolio() -> Model:
    """Split a budget among four made-up assets for a target return at the least variance.

    This is a convex QP, so every solver takes it. Varying the parameter `target` (0.08) traces
    the efficient frontier, whose slope is the dual of `return`.
    """
    volatility = np.array([0.05, 0.12, 0.2, 0.3])
    correlation = 0.3 + 0.7 * np.eye(4)
    m = Model("portfolio")
    w = m.continuous("w", 4, lower=0, start=0.25)
    sigma = m.constant("Sigma", correlation * np.outer(volatility, volatility))
    mu = m.constant("mu", [0.03, 0.07, 0.1, 0.12])
    m.minimize(w @ sigma @ w)
    m.constraint("budget", w.sum() == 1)
    m.constraint("return", w @ mu >= m.data("target", 0.08))
    return m


def circle_packing(circles: int = 6) -> Model:
    """Fit equal `circles`, as large as possible, into the unit square: many local optima.

    Every relabelling of the circles is another optimum, and a circle that can rattle makes an
    optimum flat. The best radius is 1/4 for four circles and (sqrt(2) - 1) / 2 for five.
    """
    n = _count(circles, "circles", 2)
    if n > 1000:
        raise ValueError(f"circles must be at most 1,000, since every pair is a constraint: {n}")
    m = Model("circle packing")
    centres = m.continuous(
        "centres", (n, 2), lower=0, upper=1, start=np.random.default_rng(0).random((n, 2))
    )
    radius = m.continuous("radius", lower=0, upper=0.5)
    a, b = np.triu_indices(n, 1)
    m.maximize(radius)
    m.constraint("apart", ((centres[a] - centres[b]) ** 2).sum(axis=1) >= 4 * radius**2)
    m.constraint("inside", np.hstack([centres, 1 - centres]) >= radius)
    return m
