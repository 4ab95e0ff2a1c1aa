import json

import pytest
from typer.testing import CliRunner

import wellposed as wp
from wellposed.cli.main import app


@pytest.mark.parametrize("kill", [False, True])
def test_multistart_matches_a_serial_run(on_cluster, kill):
    m = wp.problems.hs(44)
    serial = wp.multistart(m, 12, seed=3, n_jobs=1)
    with on_cluster(kill=kill):
        spread = wp.multistart(m, 12, seed=3, n_jobs=-1)
    assert spread.counts == serial.counts
    assert [s.value(m["x"]).tolist() for s in spread] == [s["x"].tolist() for s in serial]


def test_a_sweep_matches_a_serial_run(on_cluster):
    arguments = wp.problems.tin_can(), {"volume": [100, 330, 1e6, 500, 700]}
    serial = wp.sweep(*arguments, n_jobs=1).table
    with on_cluster():
        spread = wp.sweep(*arguments, n_jobs=-1).table
    assert spread.objective.tolist() == pytest.approx(serial.objective.tolist(), nan_ok=True)
    assert spread.verdict.equals(serial.verdict)


def test_compare_matches_a_serial_run(on_cluster):
    arguments = [wp.problems.hs(35), wp.problems.hs(71)], ["ipopt", "slsqp", "highs"]
    serial = wp.compare(*arguments, n_jobs=1).table
    with on_cluster():
        spread = wp.compare(*arguments, n_jobs=-1).table
    times = ["build_time", "solve_time"]
    assert spread.drop(columns=times).equals(serial.drop(columns=times))


@pytest.mark.parametrize("line", ["solve hs44 --starts 6", "compare hs6 hs7 --solver ipopt"])
def test_the_commands_use_a_scheduler(cluster, line):
    before = cluster.cluster.scheduler.n_tasks
    flags = ["--json", "--scheduler", cluster.scheduler.address]
    result = CliRunner().invoke(app, [*line.split(), *flags])
    assert result.exit_code == 0, result.output
    assert "LOCAL_OPTIMUM" in json.dumps(json.loads(result.stdout))
    assert cluster.cluster.scheduler.n_tasks > before
