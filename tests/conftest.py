import os

# Tests run in several processes at once, so each keeps BLAS to one thread.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["MPLBACKEND"] = "agg"

import gc
import shutil
import signal
import subprocess
import sys

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=10)
settings.load_profile("seeded")

# A shell's background job starts with Ctrl-C ignored, and the tests that press it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.fixture
def compile_latex(tmp_path):
    """A function that asserts that a LaTeX document compiles, and skips where there is no TeX."""

    def run(document):
        if not shutil.which("pdflatex"):
            pytest.skip("pdflatex is not installed")
        (tmp_path / "all.tex").write_text(document, encoding="utf-8")
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
        assert done.returncode == 0, done.stdout[-1500:]

    return run


@pytest.fixture
def model():
    """`model(objective, *constraints, n=shape, **bounds)`: x, and constraints c0, c1, ..."""

    import wellposed as wp

    def build(objective, *constraints, n=(), **options):
        m = wp.Model("test")
        x = m.variable("x", n, **options)
        m.minimize(objective(x))
        for i, constraint in enumerate(constraints):
            m.constraint(f"c{i}", constraint(x))
        return m

    return build


def pytest_collection_finish():
    # The libraries hold millions of objects, which every full collection would walk again.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="fail if any test is skipped")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--fail-on-skip") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which --fail-on-skip forbids.", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
