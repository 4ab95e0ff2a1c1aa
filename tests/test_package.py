import importlib.metadata
import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import wellposed as wp

ROOT = Path(__file__).parent.parent
HEAVY = {"numba", "pyomo", "sklearn", "matplotlib"}


def public(module):
    for name in module.__all__:
        member = getattr(module, name)
        yield f"{module.__name__}.{name}", member
        if inspect.ismodule(member):
            yield from public(member)
        elif inspect.isclass(member):
            for key, value in inspect.getmembers_static(member):
                ours = getattr(getattr(value, "fget", value), "__module__", "") or ""
                if not key.startswith("_") and ours.startswith("wellposed"):
                    yield f"{name}.{key}", value


def test_every_public_name_has_a_docstring():
    names = dict(public(wp))
    assert {"wellposed.problems.camel", "Model.solve", "LCC.fit"} <= names.keys()
    assert [name for name, member in names.items() if not inspect.getdoc(member)] == []


@pytest.mark.parametrize(
    "code",
    [
        "import wellposed as wp; m = wp.Model(); m.minimize(m.variable('x') ** 2); m.solve()",
        "from wellposed.cli.main import app; app(['--help'], standalone_mode=False)",
    ],
)
def test_heavy_libraries_load_only_when_needed(code):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "wellposed" in loaded and not HEAVY & loaded


def test_the_wheel_runs_outside_the_checkout_without_extras_or_cyipopt(tmp_path):
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, ROOT], check=True)
    hidden = ["cyipopt", "cv2", "dask", "distributed", "IPython"]
    (site / "sitecustomize.py").write_text(
        f"import sys; sys.modules.update(dict.fromkeys({hidden}))"
    )

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(
            arguments, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    where = run(sys.executable, "-c", "import wellposed; print(wellposed.__file__)").stdout.strip()
    assert Path(where).is_relative_to(site) and Path(where).with_name("py.typed").exists()
    command = site / "bin" / "wellposed"
    done = run(command, "lme", "camel", "--out", "camel")
    assert done.returncode == 0, done.stderr
    report = json.loads((tmp_path / "camel" / "report.json").read_text())
    assert (report["minima_kept"], report["extra_minima"]) == (3, 0)
    refused = run(command, "lme", "camel", "--out", "camel", "--scheduler", "unused")
    assert refused.returncode == 2 and 'pip install "dask' in refused.stderr


def test_results_errors_and_the_version_have_public_names():
    m = wp.Model()
    m.minimize((m.continuous("x", ["a"]) - m.data("p", 1)).sum() ** 4 + m["x"]["a"] ** 2)
    s = m.solve()
    results = wp.audit(s), wp.sensitivity(s), s.history, s.residuals, s.attempts[0]
    assert [*map(type, results)] == [wp.Audit, wp.Sensitivity, wp.History, wp.Residuals, wp.Attempt]
    with pytest.raises(wp.UnsupportedModelError):
        m.solve("highs")
    with pytest.raises(wp.LabelError):
        m.solve(start={"x": {"b": 1}})
    assert wp.__version__ == importlib.metadata.version("wellposed")
