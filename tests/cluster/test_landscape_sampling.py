import json

import numpy as np
import pytest
from typer.testing import CliRunner

import wellposed as wp
from wellposed.cli.main import app


@pytest.mark.parametrize("kill", [False, True])
def test_samples_match_the_serial_ones(on_cluster, kill):
    landscape = wp.Landscape(lambda x: (x[0] ** 2 - 1) ** 2 + x[1] ** 2, [-2, -2], [2, 2])
    options = {"budget": 1500, "n_neighbours": 4, "n_others": 10, "progress": False}
    serial = landscape.sample(**options)
    with on_cluster(kill=kill):
        shared = landscape.sample(n_jobs=-1, **options)
    assert np.array_equal(shared.X, serial.X)
    assert shared.evaluations == serial.evaluations


def test_the_command_samples_on_the_scheduler_that_it_is_given(cluster, tmp_path):
    scheduler = cluster.cluster.scheduler
    before = scheduler.n_tasks
    words = ["lme", "camel", "--scheduler", scheduler.address, "--out", str(tmp_path)]
    result = CliRunner().invoke(app, words)
    assert result.exit_code == 0, result.output
    assert scheduler.n_tasks > before
    assert json.loads((tmp_path / "report.json").read_text())["minima_kept"] == 3
