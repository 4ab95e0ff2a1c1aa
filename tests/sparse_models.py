"""Sparse models of any size n, each with a structure that the audit must cope with."""

import casadi as ca
import numpy as np

import wellposed as wp


def vector(name, n, **bounds):
    m = wp.Model(name)
    return m, m.variable("x", n, **bounds)


def rosenbrock(n):
    m, x = vector("Rosenbrock pairs, no constraints", n, start=-1)
    m.minimize(100 * ca.sumsqr(x[1::2] - x[::2] ** 2) + ca.sumsqr(1 - x[::2]))
    return m


def smoothing(n):
    m, x = vector("least squares, solved in one step", n)
    m.minimize(ca.sumsqr(x - np.sin(np.arange(n))) + ca.sumsqr(ca.diff(x)))
    return m


def obstacle(n):
    t = np.linspace(0, 1, n)
    m, x = vector("string on an obstacle", n, lower=-0.05 - (t - 0.5) ** 2 / 10)
    m.minimize(n * ca.sumsqr(ca.diff(ca.vertcat(0, x, 0))) / 2 + 2 * ca.sum1(x) / n)
    return m


def simplex(n):
    m, x = vector("projection on a simplex (a dense row)", n, lower=0)
    m.minimize(ca.sumsqr(x - np.random.default_rng(0).standard_normal(n)))
    m.constraint("total", ca.sum1(x) == n / 4)
    return m


def sphere(n):
    m, x = vector("lowest eigenvector (a dense row)", n, start=np.eye(1, n)[0] + 1e-3)
    m.minimize(ca.dot(np.r_[-1, np.linspace(1, 2, n - 1)], x**2))
    m.constraint("unit", ca.sumsqr(x) == 1)
    return m


def saddle(n):
    m, x = vector("a saddle", n, start=np.r_[0, 0, np.full(n - 2, 3)])
    m.minimize(ca.sum1((x**2 - 1) ** 2))
    m.constraint("pairs", x[::2] == x[1::2])
    return m


def repeated(n):
    m, x = vector("a repeated constraint", n)
    m.minimize(ca.sum1(ca.cosh(x - np.sin(np.arange(n)))))
    m.constraint("pairs", x[::2] + x[1::2] == 1)
    m.constraint("again", 2 * (x[0] + x[1]) == 2)
    return m


def transport(n):
    k, rng = round(n**0.5), np.random.default_rng(0)
    m, x = vector("transport LP", (k, k), lower=0)
    m.minimize(ca.dot(rng.random((k, k)), x))
    m.constraint("supply", ca.sum2(x) <= rng.uniform(1, 2, k))
    m.constraint("demand", rng.uniform(0.5, 1.5, k) <= ca.sum1(x).T)
    return m


def heating(n):
    k = round((n / 2) ** 0.5)
    m = wp.Model("control of a 2-D Poisson equation")
    y, u = m.variable("y", (k, k)), m.variable("u", (k, k), lower=-10, upper=10)
    D = ca.sparsify(ca.DM(2 * np.eye(k) - np.eye(k, k=1) - np.eye(k, k=-1)))
    m.minimize(ca.sumsqr(y - 0.3) + 1e-3 * ca.sumsqr(u))
    m.constraint("heat", D @ y + y @ D + y**3 / k**2 == u / k**2)
    return m


def conflict(n):
    m, x = vector("an infeasible model", n)
    m.minimize(ca.sumsqr(x))
    m.constraint("rising", ca.diff(x) >= 0)
    m.constraint("early", x[3] >= 1)
    m.constraint("late", x[6] <= 0)
    return m


BUILDERS = [rosenbrock, smoothing, obstacle, simplex, sphere]
BUILDERS += [saddle, repeated, transport, heating, conflict]
