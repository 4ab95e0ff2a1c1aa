"""The first lesson in JupyterLab and Chromium, as a student meets it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

BIN = Path(sys.executable).parent
FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}


@pytest.fixture
def lab(tmp_path):
    """The address of the first lesson, in a JupyterLab with a course and settings of its own."""
    subprocess.run([BIN / "wellposed", "course", tmp_path / "lessons"], check=True)
    for name, values in SETTINGS.items():
        path = tmp_path / f"config/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    environment = {key: value for key, value in os.environ.items() if key != "MPLBACKEND"}
    environment["PATH"] = f"{BIN}{os.pathsep}{environment['PATH']}"
    for kind in ("config", "data", "runtime"):
        environment[f"JUPYTER_{kind.upper()}_DIR"] = str(tmp_path / kind)
    token = secrets.token_hex(16)
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
    ]
    options += [f"--IdentityProvider.token={token}", "--LabApp.extension_manager=readonly"]
    server = subprocess.Popen([BIN / "jupyter-lab", *options], cwd=tmp_path, env=environment)
    try:
        for _ in range(600):
            found = [path.read_text() for path in tmp_path.glob("runtime/jpserver-*.json")]
            if any(found) or server.poll() is not None:
                break
            time.sleep(0.1)
        yield f"{json.loads(found[0])['url']}lab/tree/lessons/01-first-model.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait(30)


def test_the_first_lesson_runs_and_its_slider_redraws(lab):
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "Install Chromium, or set CHROMIUM to its path."
    expect.set_options(timeout=60_000)
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        page.goto(lab)
        expect(page.get_by_text("| Idle")).to_be_visible()
        page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
        expect(page.get_by_text("Not answered").nth(1)).to_be_attached()
        assert page.locator(".jp-OutputArea mjx-container").count() >= 4
        errors = "mjx-merror, [data-mime-type='application/vnd.jupyter.stderr']"
        assert page.locator(errors).all_inner_texts() == []

        cell = page.locator(".jp-Cell", has=page.locator(".widget-slider"))
        picture = cell.locator(".jp-RenderedImage img")
        before = picture.get_attribute("src")
        cell.locator(".noUi-handle").first.press("End")
        expect(cell.locator(".widget-readout").first).to_have_text("1.600")
        expect(picture).not_to_have_attribute("src", before)
        # The notebook holds the new picture, with the optimum for a river that is out of the way.
        page.wait_for_function(
            "JSON.stringify(window.jupyterapp.shell.currentWidget.model.toJSON())"
            f".includes('At b = 1.6, R = 4: a global minimum, objective {(13**0.5 - 2) ** 2:.6g}')"
        )
