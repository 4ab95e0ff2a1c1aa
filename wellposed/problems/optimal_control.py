"""Classic problems of optimal control, each with a start from which it converges."""

import numpy as np

from wellposed.frontend.model import Model

_GRAVITY, _DEGREE = 9.80665, np.pi / 180


def brachistochrone() -> Model:
    """The quickest slide from (0, 10) to (10, 5), which is a cycloid. It takes 1.8016 s."""
    m = Model("brachistochrone")
    T = m.continuous("T", lower=0.1, start=2)
    m.time(0, T)
    position = m.state("position", ["x", "y"], initial=[0, 10], final=[10, 5])
    v = m.state("v", initial=0, start=lambda share: 10 * share)
    theta = m.control("theta", lower=0, upper=np.pi, start=1)
    m.ode(position, np.stack([v * np.sin(theta), -v * np.cos(theta)]))
    m.ode(v, _GRAVITY * np.cos(theta))
    m.minimize(T)
    return m


def bryson_denham() -> Model:
    """Turn a mass around with the least effort, before it reaches a wall. It is 4 / (9 `wall`)."""
    m = Model("bryson-denham")
    m.time(0, 1)
    x, v = m.state("x", initial=0, final=0), m.state("v", initial=1, final=-1)
    u = m.control("u")
    m.ode(x, v)
    m.ode(v, u)
    m.constraint("room", x <= m.data("wall", 1 / 9))
    m.minimize(m.integral(u**2) / 2)
    return m


def hypersensitive() -> Model:
    """A state that rests at 0 but for a thin layer at each end of a long horizon."""
    m = Model("hypersensitive")
    m.time(0, 10_000)
    x, u = m.state("x", initial=1, final=1.5), m.control("u")
    m.ode(x, u - x**3)
    m.minimize(m.integral(x**2 + u**2))
    return m


def orbit_raising() -> Model:
    """Bryson and Ho's largest circular orbit that a fixed thrust reaches in a given time."""
    m = Model("orbit-raising")
    t = m.time(0, 3.32)
    r = m.state("r", initial=1, start=lambda share: 1 + share / 2)
    p, q = m.state("p", initial=0, final=0), m.state("q", initial=1)
    u, thrust = m.control("u", 2, start=[0, 1]), 0.1405 / (1 - 0.0749 * t)
    m.ode(r, p)
    m.ode(p, q**2 / r - 1 / r**2 + thrust * u[0])
    m.ode(q, -p * q / r + thrust * u[1])
    m.constraint("direction", u @ u <= 1)
    m.constraint("circular", m.final(q - 1 / np.sqrt(r)) == 0)
    m.maximize(m.final(r))
    return m


def goddard() -> Model:
    """The highest flight of a rocket. The thrust is full, then singular, and then zero."""
    m = Model("goddard")
    m.time(0, m.continuous("T", lower=0.01, start=0.2))
    h = m.state("h", lower=1, initial=1, start=lambda share: 1 + 0.01 * share)
    v = m.state("v", lower=0, initial=0, start=lambda share: 0.05 * share)
    mass = m.state("m", lower=0.6, upper=1, initial=1, final=0.6)
    thrust = m.control("F", lower=0, upper=3.5, start=1.75)
    m.ode(h, v)
    m.ode(v, (thrust - 310 * v**2 * np.exp(-500 * (h - 1))) / mass - 1 / h**2)
    m.ode(mass, -2 * thrust)
    m.maximize(m.final(h))
    return m


def van_der_pol() -> Model:
    """Bring Van der Pol's oscillator to rest with a bounded force."""
    m = Model("van-der-pol")
    m.time(0, 5)
    x, u = m.state("x", 2, initial=[0, 1]), m.control("u", lower=-0.3, upper=1)
    m.ode(x, np.stack([(1 - x[1] ** 2) * x[0] - x[1] + u, x[0]]))
    m.minimize(m.integral(x @ x + u**2))
    return m


def catalyst_mixing() -> Model:
    """The best blend of two catalysts along a tubular reactor. It is 1, singular, and then 0."""
    m = Model("catalyst-mixing")
    m.time(0, 1)
    x, u = m.state("x", 2, initial=[1, 0]), m.control("u", lower=0, upper=1)
    reaction = u * (x[0] - 10 * x[1])
    m.ode(x, np.stack([-reaction, reaction - (1 - u) * x[1]]))
    m.minimize(m.final(x.sum()) - 1)
    return m


def robot_arm() -> Model:
    """The quickest move of an arm in spherical coordinates. Its three controls are bang-bang."""
    m, joints = Model("robot-arm"), ["rho", "theta", "phi"]
    T = m.continuous("T", lower=0.1, start=10)
    m.time(0, T)
    ends = {"initial": [4.5, 0, np.pi / 4], "final": [4.5, 2 * np.pi / 3, np.pi / 4]}
    q = m.state("q", joints, lower=[0, -np.pi, 0], upper=[5, np.pi, np.pi], **ends)  # type: ignore[arg-type]
    v, u = m.state("v", joints, initial=0, final=0), m.control("u", joints, lower=-1, upper=1)
    inertia = ((5 - q["rho"]) ** 3 + q["rho"] ** 3) / 3
    m.ode(q, v)
    m.ode(v, u / np.stack([5, inertia * np.sin(q["phi"]) ** 2, inertia]))
    m.minimize(T)
    return m


def hang_glider() -> Model:
    """The longest glide through a thermal updraft, with Betts's constants."""
    m, sinking = Model("hang-glider"), [13.2275675, -1.28750052]
    m.time(0, m.continuous("T", lower=1, start=100))
    x = m.state("x", lower=0, initial=0, start=lambda share: 1250 * share)
    y = m.state("y", initial=1000, final=900)
    v = m.state("v", 2, lower=[0, -np.inf], initial=sinking, final=sinking)
    c = m.control("c", lower=0, upper=1.4, start=0.7)
    off_centre = (x / 100 - 2.5) ** 2
    w = v[1] - 2.5 * (1 - off_centre) * np.exp(-off_centre)
    scale, drag = 1.13 * 14 / 200 * np.sqrt(v[0] ** 2 + w**2), 0.034 + 0.069662 * c**2
    m.ode(x, v[0])
    m.ode(y, v[1])
    m.ode(v, np.stack([-scale * (c * w + drag * v[0]), scale * (c * v[0] - drag * w) - _GRAVITY]))
    m.maximize(m.final(x))
    return m


def shuttle(heating: float | None = None) -> Model:
    """Betts's re-entry to the highest latitude, in degrees. Lengths are in feet.

    Args:
        heating: A limit on the rate of heating, such as 70, or None for none.
    """
    m, steep = Model("shuttle"), 89 * _DEGREE
    m.time(0, m.continuous("T", lower=1, start=2000))
    h = m.state("h", lower=0, initial=260_000, final=80_000)
    v = m.state("v", lower=1, initial=25_600, final=2500)
    phi, theta = m.state("phi", initial=0), m.state("theta", lower=-steep, upper=steep, initial=0)
    gamma = m.state("gamma", lower=-steep, upper=steep, initial=-_DEGREE, final=-5 * _DEGREE)
    psi = m.state("psi", initial=np.pi / 2)
    alpha = m.control("alpha", lower=-np.pi / 2, upper=np.pi / 2, start=17 * _DEGREE)
    beta = m.control("beta", lower=-steep, upper=_DEGREE, start=-45 * _DEGREE)
    r, density, A = 20_902_900 + h, 0.002378 * np.exp(-h / 23_800), alpha / _DEGREE
    g, pressure = 1.4076539e16 / r**2, 2690 / 2 * density * v**2 / (203_000 / 32.174)
    lift, turning = pressure * (-0.20704 + 0.029244 * A) / v, v / r * np.cos(gamma)
    m.ode(h, v * np.sin(gamma))
    m.ode(phi, turning * np.sin(psi) / np.cos(theta))
    m.ode(theta, turning * np.cos(psi))
    m.ode(v, -pressure * (0.07854 - 0.0061592 * A + 0.000621408 * A**2) - g * np.sin(gamma))
    m.ode(gamma, lift * np.cos(beta) + turning - g / v * np.cos(gamma))
    m.ode(psi, lift * np.sin(beta) / np.cos(gamma) + turning * np.sin(psi) * np.tan(theta))
    if heating is not None:
        by_angle = 1.0672181 - 0.019213774 * A + 2.1286289e-4 * A**2 - 1.0117249e-6 * A**3
        m.constraint("heating", by_angle * 17_700 * np.sqrt(density) * (v / 1e4) ** 3.07 <= heating)
    m.maximize(m.final(theta) / _DEGREE)
    return m
