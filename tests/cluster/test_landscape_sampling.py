import json

from typer.testing import CliRunner

from wellposed.cli.main import app


def test_the_command_samples_on_the_scheduler_that_it_is_given(cluster, tmp_path):
    scheduler = cluster.cluster.scheduler
    before = scheduler.n_tasks
    words = ["lme", "camel", "--scheduler", scheduler.address, "--out", str(tmp_path)]
    result = CliRunner().invoke(app, words)
    assert result.exit_code == 0, result.output
    assert scheduler.n_tasks > before
    assert json.loads((tmp_path / "report.json").read_text())["minima_kept"] == 3
