"""Install wellposed as a user would, and run it outside the checkout.

The committed HEAD goes into two new environments without extras: once as a wheel, and once from a
git URL. In each, `wellposed lme camel` and `wellposed solve` on an .nl file must give the right
answer. Then the README's commands for the course must lead to a first lesson that runs, in
a real kernel. It needs the package index and takes a few minutes, so the tests leave it out.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Minimize (x - 3)^2 for x <= 1, which gives 4.
NL = (
    "g3 1 1 0\n1 0 1 0 0\n0 1\n0 0\n0 1 0\n0 0 0 1\n0 0 0 0 0\n0 1\n0 0\n0 0 0 0 0\n"
    "O0 0\no5\no0\nv0\nn-3\nn2\nb\n1 1\nG0 1\n0 0\n"
)


def run(*command: str | Path, folder: Path) -> str:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
    environment["PATH"] = f"{folder / 'env/bin'}{os.pathsep}{environment['PATH']}"
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def check(source: str | Path, folder: Path) -> None:
    folder.mkdir()
    run(sys.executable, "-m", "venv", "env", folder=folder)
    python, command = folder / "env/bin/python", folder / "env/bin/wellposed"
    run(python, "-m", "pip", "install", "--no-compile", source, folder=folder)
    where = run(python, "-c", "import wellposed; print(wellposed.__file__)", folder=folder)
    run(command, "lme", "camel", "--out", "camel", folder=folder)
    report = json.loads((folder / "camel/report.json").read_text())
    (folder / "bowl.nl").write_text(NL)
    solved = json.loads(run(command, "solve", "bowl.nl", "--json", folder=folder))
    version = run(command, "--version", folder=folder)
    extra = f"wellposed[notebook] @ {source.as_uri() if isinstance(source, Path) else source}"
    run(python, "-m", "pip", "install", "--no-compile", extra, folder=folder)
    run(command, "course", "lessons", folder=folder)
    jupyter, lesson = folder / "env/bin/jupyter", folder / "lessons/01-first-model.ipynb"
    run(jupyter, "lab", "--version", folder=folder)
    run(jupyter, "execute", "--inplace", lesson, folder=folder)
    shown = lesson.read_text(encoding="utf-8")
    passed = {
        "it tells its version": version.startswith("wellposed 0"),
        "the first lesson runs": "a global minimum" in shown and "image/png" in shown,
        "it has sliders": "application/vnd.jupyter.widget-view" in shown,
        "it is imported from the new environment": Path(where).is_relative_to(folder),
        "LME draws the 3 minima": (report["minima_kept"], report["extra_minima"]) == (3, 0),
        "the .nl file is solved": math.isclose(solved["objective"], 4, rel_tol=1e-6),
        "its optimum is confirmed": solved["verdict"] == "LOCAL_OPTIMUM",
    }
    for what, holds in passed.items():
        print(f"{folder.name}: {what}: {'yes' if holds else 'NO'}", flush=True)
    if not all(passed.values()):
        sys.exit(1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        commit = run("git", "rev-parse", "HEAD", folder=ROOT).strip()
        url = f"git+{ROOT.as_uri()}@{commit}".replace("///", "//localhost/")  # pip wants a host
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", url, folder=scratch)
        check(next(scratch.glob("wellposed-*.whl")), scratch / "wheel")
        check(url, scratch / "git")
