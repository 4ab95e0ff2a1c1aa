import socket
from concurrent.futures import BrokenExecutor

import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.photos import write_folder
from wellposed.cli import common
from wellposed.cli.main import app


def run(*args, status=0):
    result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def remotely(cluster, *args):
    scheduler = cluster.cluster.scheduler
    before = scheduler.n_tasks
    result = run(*args, "--scheduler", scheduler.address)
    assert scheduler.n_tasks > before
    return result


def test_photos_are_classified_by_workers_that_cannot_see_them(cluster, tmp_path, monkeypatch):
    write_folder(tmp_path / "photos", 4)
    (tmp_path / "photos/across/empty.png").touch()
    monkeypatch.chdir(tmp_path)  # the workers run elsewhere, so these paths mean nothing to them
    command = ["images", "photos", "--anchors", 16, "--step", 8, "--out"]
    run(*command, "serial")
    assert "empty.png" in remotely(cluster, *command, "cluster").output
    pd.testing.assert_frame_equal(
        pd.read_csv("cluster/predictions.csv"), pd.read_csv("serial/predictions.csv")
    )
    remotely(cluster, "apply", "cluster/model.npz", "photos/upright")
    assert pd.read_csv("out/applied.csv").label.tolist() == ["upright"] * 4


def test_an_address_where_nothing_answers_is_bad_input(monkeypatch):
    monkeypatch.setattr(common, "WAIT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        result = run("solve", "hs71", "--starts", 2, "--scheduler", address, status=2)
    assert f"No Dask scheduler answers at '{address}'" in result.output


def test_jobs_do_not_keep_work_off_the_cluster(cluster):
    with pytest.warns(match="no effect"), common.workers(cluster.scheduler.address, 1) as n_jobs:
        assert n_jobs == -1


def test_a_lost_local_worker_is_explained():
    with pytest.raises(OSError, match="lower --jobs"), common.workers(None, 2):
        raise BrokenExecutor
