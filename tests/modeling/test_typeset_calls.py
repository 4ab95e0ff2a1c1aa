"""Models that hold CasADi functions display, each function under its own name."""

import casadi as ca
import numpy as np
import pytest

import wellposed as wp

y, k = ca.MX.sym("y"), ca.MX.sym("k")


class Opaque(ca.Callback):
    def __init__(self):
        ca.Callback.__init__(self)
        self.construct("opaque", {})

    def eval(self, arguments):
        return [arguments[0] ** 2]


FUNCTIONS = {
    "decay.xf(x0=1, p=x)": (
        ca.integrator("decay", "cvodes", {"x": y, "p": k, "ode": -k * y}, 0, 1),
        lambda f, x: f(x0=1, p=x)["xf"],
    ),
    "pair.sum(x, 2)": (
        ca.Function("pair", [y, k], [y * k, y + k], ["y", "k"], ["product", "sum"]),
        lambda f, x: f(x, 2)[1],
    ),
    "table(x)": (ca.interpolant("table", "linear", [[0, 1, 2]], [0, 1, 4]), lambda f, x: f(x)),
    "adjusted(x)": (ca.Function("adjusted", [y], [y**3]), lambda f, x: f(x)),
    "opaque(x)": (Opaque(), lambda f, x: f(x)),
}


@pytest.mark.parametrize("written", FUNCTIONS)
def test_a_call_shows_by_name(written):
    function, call = FUNCTIONS[written]
    m = wp.Model()
    x = m.variable("x", start=1)
    m.minimize(call(function, x) ** 2)
    m.constraint("cap", call(function, x) <= 5)
    assert f"{written}**2" in repr(m) and f"{written} <= 5" in repr(m)
    for source in (m.latex(), m.lagrangian().source(), m.kkt().source()):
        assert function.name() in source


@pytest.mark.parametrize(
    "written",
    ["T[1, 0, 2]", "sumsqr(T[:, 1, :2])", "logaddexp(0, t)", "t + logaddexp(2 * t, T[0, 1, 1])"],
)
def test_arrays_show_as_they_were_written(written):
    m = wp.Model()
    names = {"T": m.continuous("T", (2, 2, 3)), "t": m.continuous("t")}
    m.minimize(eval(written, names | {"sumsqr": ca.sumsqr, "logaddexp": np.logaddexp}))
    assert f"  {written}\n" in repr(m) and m.kkt().source()
