"""Large models, each written once for any tool: `m` is `Ours` or `Opti` of large_models.py."""

import numpy as np
import scipy.sparse as sp

from wellposed.files.matpower import read_case


def _summing(places, size):
    return sp.csc_array(
        (np.ones(len(places)), (places, np.arange(len(places)))), (size, len(places))
    )


def power_flow(m, path):
    """The model of `wp.problems.power_flow`, for a case with all its limits and quadratic costs."""
    case = read_case(path)
    base, bus, on = case.base_mva, case.bus, case.gen[:, 7] > 0
    gen, cost, branch = case.gen[on], case.gencost[on], case.branch[case.branch[:, 10] > 0]
    place = {number: k for k, number in enumerate(bus[:, 0])}
    at, f, t = ([place[k] for k in column] for column in (gen[:, 0], branch[:, 0], branch[:, 1]))
    free = np.where(bus[:, 1] == 3, 0, np.inf)
    angle, v = m.variable(len(bus), -free, free), m.variable(len(bus), bus[:, 12], bus[:, 11], 1)
    p = m.variable(len(gen), gen[:, 9] / base, gen[:, 8] / base, gen[:, 8:10].mean(axis=1) / base)
    q = m.variable(len(gen), gen[:, 4] / base, gen[:, 3] / base)
    m.minimize(m.sum(p**2 * (cost[:, 4] * base**2) + p * (cost[:, 5] * base)) + cost[:, 6].sum())
    series = 1 / (branch[:, 2] + 1j * branch[:, 3])
    G, B, shunt = series.real, series.imag, series.imag + branch[:, 4] / 2
    u, w, apart = v[f] / np.where(branch[:, 8] == 0, 1, branch[:, 8]), v[t], angle[f] - angle[t]
    delta, both, u2, w2 = apart - np.radians(branch[:, 9]), u * w, u**2, w**2
    cos, sin = both * m.cos(delta), both * m.sin(delta)
    out = (u2 - cos) * G - sin * B, cos * B - sin * G - u2 * shunt
    back = (w2 - cos) * G + sin * B, cos * B + sin * G - w2 * shunt
    made, leaving, arriving = (m.matrix(_summing(places, len(bus))) for places in (at, f, t))
    for k, (power, sign) in enumerate([(p, 1), (q, -1)]):
        left = made @ power - leaving @ out[k] - arriving @ back[k]
        m.equal(left - v**2 * (sign * bus[:, 4 + k] / base), bus[:, 2 + k] / base)
    for real, reactive in (out, back):
        m.between(-np.inf, real**2 + reactive**2, (branch[:, 5] / base) ** 2)
    m.between(np.radians(branch[:, 11]), apart, np.radians(branch[:, 12]))


def heated_plate(m, k=100):
    """Control of -Δy + y³ = u on a k by k grid, with limits on the heat and the temperature."""
    h, line = 1 / (k + 1), sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(k, k))
    a, b = (axis.ravel() for axis in np.meshgrid(*[h * np.arange(1, k + 1)] * 2))
    y, u = m.variable(k * k, upper=0.8), m.variable(k * k, -10, 25)
    wanted = np.sin(np.pi * a) * np.sin(np.pi * b) * (1 + a) * 0.7
    m.minimize(h**2 * (m.sum((y - wanted) ** 2) + 1e-4 * m.sum(u**2)))
    m.equal(m.matrix(sp.kronsum(line, line)) @ y + h**2 * (y**3 - u), 0)


def reactor_train(m, plants=60, tanks=40):
    """Trains of stirred tanks for A -> B -> C, which share their feed and their heating."""
    rng, n = np.random.default_rng(0), plants * tanks
    a, b = m.variable(n, 0, 1, 0.5), m.variable(n, 0, 1, 0.3)
    heat, volume = m.variable(n, 0.9, 1.2, 1), m.variable(n, 0.01, 0.2, 0.05)
    feed = m.variable(plants, 0.2, 3, 1)
    flow, first = feed[np.arange(n) // tanks], np.arange(n) % tanks == 0
    upstream = m.matrix(sp.diags_array(1.0 * ~first[1:], offsets=-1))
    wanted = m.exp(6 * (1 - 1 / heat)) * a * rng.uniform(1, 2, n)
    wasted = m.exp(11 * (1 - 1 / heat)) * b * rng.uniform(0.2, 0.4, n)
    m.equal(flow * (upstream @ a + 1.0 * first - a) - volume * wanted, 0)
    m.equal(flow * (upstream @ b - b) + volume * (wanted - wasted), 0)
    duty = flow * (heat - upstream @ heat - 1.0 * first) - 0.1 * volume * wanted
    m.between(-0.02, duty, 0.02)
    m.between(-np.inf, m.sum(feed), plants)
    product = m.sum(feed * b[np.arange(tanks - 1, n, tanks)])
    m.minimize(0.05 * m.sum(volume**0.7) + 2 * m.sum(volume**2) + 10 * m.sum(duty**2) - product)


def sensor_network(m, sensors=4000, neighbours=8):
    """A robust fit of positions in the plane to noisy distances between near neighbours."""
    from scipy.spatial import KDTree

    rng = np.random.default_rng(0)
    true = rng.random((sensors, 2)) * sensors**0.5
    i, j = np.arange(sensors).repeat(neighbours), KDTree(true).query(true, neighbours + 1)[1][:, 1:]
    i, j = np.unique(np.sort([i, j.ravel()], axis=0), axis=1)
    measured = np.linalg.norm(true[i] - true[j], axis=1) + 0.01 * rng.standard_t(3, len(i))
    rough = true + 0.1 * rng.normal(size=true.shape)
    x, y = (m.variable(sensors, start=rough[:, k]) for k in (0, 1))
    miss = ((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + 1e-4) ** 0.5 - measured
    prior = m.sum((x - rough[:, 0]) ** 2) + m.sum((y - rough[:, 1]) ** 2)
    m.minimize(m.sum((1 + (miss / 0.02) ** 2) ** 0.5) + 50 * prior)


def electrons(m, n=150):
    """Thomson's problem: the least Coulomb energy on a sphere. Every rotation is as good."""
    start = np.random.default_rng(0).normal(size=(3, n))
    x, y, z = (m.variable(n, start=axis) for axis in start / np.linalg.norm(start, axis=0))
    i, j = np.triu_indices(n, 1)
    m.minimize(m.sum(((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + (z[i] - z[j]) ** 2) ** -0.5))
    m.equal(x**2 + y**2 + z**2, 1)


def orbit_raising(m, steps=4000):
    """The highest circular orbit that a small thrust reaches in a given time, by trapezoids."""
    t, h = np.linspace(0, 3.32, steps + 1), 3.32 / steps
    r = m.variable(steps + 1, 0.5, start=1 + t / 7)
    u, v = m.variable(steps + 1), m.variable(steps + 1, start=1)
    out, along = m.variable(steps + 1, start=0.1), m.variable(steps + 1, start=0.9)
    push = 0.1405 / (1 - 0.0749 * t)
    rates = u, v**2 / r - 1 / r**2 + out * push, along * push - u * v / r
    for state, rate, first in zip((r, u, v), rates, (1, 0, 1), strict=True):
        m.equal(state[1:] - state[:-1] - h / 2 * (rate[1:] + rate[:-1]), 0)
        m.equal(state[0], first)
    m.between(-np.inf, out**2 + along**2, 1)
    m.equal(u[steps], 0)
    m.equal(v[steps] ** 2 * r[steps], 1)
    m.minimize(-r[steps])


OTHERS = [heated_plate, reactor_train, sensor_network, electrons, orbit_raising]
