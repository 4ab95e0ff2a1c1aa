"""Ctrl-C, and Jupyter's stop button in a real kernel."""

import contextlib
import signal
import time

import pytest
from jupyter_client.manager import start_new_kernel

from wellposed._interrupt import interruptible

SET_UP = """
import casadi as ca, numpy as np, wellposed as wp
import pandas, scipy.optimize, scipy.stats  # A library whose import is interrupted stays broken.
rng = np.random.default_rng(0)
valley = wp.Model()
x = valley.variable("x", 1500, start=-1.2)
valley.minimize(ca.sumsqr(1 - x) + 100 * ca.sumsqr(x[1:] - x[:-1] ** 2))
def again(call):
    print("started", flush=True)
    while True:
        call()
"""
CALLS = [
    'again(lambda: valley.solve("cyipopt"))',
    'again(lambda: valley.solve("casadi-ipopt"))',
    'again(lambda: valley.solve("uno"))',
    "packing = wp.problems.circle_packing(8); again(lambda: wp.multistart(packing, starts=5000))",
    'again(lambda: wp.compare([valley] * 100, ["ipopt", "trust-constr"]))',
    "land = wp.Landscape(lambda x: np.sin(5 * x).sum(), [0, 0], [3, 3]); again(land.sample)",
    "s = wp.problems.camel(); lme = wp.LME();"
    "again(lambda: lme.fit(s.X, s.f, minima=s.minima, radius=s.radius))",
    "X = rng.normal(size=(5000, 8)); lcc = wp.LCC(32, max_iter=1).fit(X);"
    "again(lambda: lcc.set_params(max_iter=10**6, tol=0).fit(X))",
]


@pytest.fixture(scope="module")
def kernel():
    manager, client = start_new_kernel()
    assert client.execute_interactive(SET_UP, timeout=120)["content"]["status"] == "ok"
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_swallowed_interrupt_is_delivered_again():
    handler, reached = signal.getsignal(signal.SIGINT), []
    with pytest.raises(KeyboardInterrupt), interruptible():
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        with interruptible():
            reached.append("the next step")
        reached.append("the one after")
    assert reached == ["the next step"] and signal.getsignal(signal.SIGINT) is handler


def test_the_stop_button_ends_every_long_call(kernel):
    manager, client = kernel

    def press_once_started(message):
        if message["content"].get("text", "").startswith("started"):
            time.sleep(0.7)
            manager.interrupt_kernel()

    for call in CALLS:
        reply = client.execute_interactive(
            call, timeout=120, output_hook=press_once_started, stop_on_error=False
        )
        assert reply["content"].get("ename") == "KeyboardInterrupt", (call, reply["content"])
    check = "assert wp.problems.tin_can().solve().status is wp.Status.CONVERGED"
    assert client.execute_interactive(check, timeout=120)["content"]["status"] == "ok"
