import gzip
from pathlib import Path

import numpy as np
import pytest

import wellposed as wp
from wellposed.files.matpower import read_case

CASE = Path(__file__).parents[1] / "fixtures" / "four_buses.m"


@pytest.fixture(scope="module")
def solved():
    return wp.problems.power_flow(CASE).solve()


def edited(folder, old, new):
    assert old in CASE.read_text()
    (path := folder / "case.m").write_text(CASE.read_text().replace(old, new))
    return path


def test_the_flows_obey_kirchhoff_in_complex_numbers(solved):
    case, V = read_case(CASE), solved["voltage"] * np.exp(1j * solved["angle"])
    _, _, load, reactive, conductance, susceptance = case.bus.T[:6]
    left = -(load + 1j * reactive + (conductance - 1j * susceptance) * abs(V) ** 2) / 100
    left.loc[[10, 20]] += (solved["real"] + 1j * solved["reactive"]).loc[[1, 3]].to_numpy()
    for f, t, r, x, b, rating, _, _, ratio, shift, *_ in case.branch[[0, 1, 3, 4]]:
        ends = V[f] / ((ratio or 1) * np.exp(1j * np.radians(shift))), V[t]
        for bus, here, there in (f, *ends), (t, *ends[::-1]):
            power = here * np.conj((here - there) / (r + 1j * x) + 0.5j * b * here)
            left[bus] -= power
            assert abs(power) <= (rating or np.inf) / 100 + 1e-8
    assert abs(left).max() < 1e-8
    first, third = 100 * solved["real"]
    assert solved.objective == pytest.approx(0.01 * first**2 + 10 * first + 100 + 30 * third + 5)
    assert solved.verdict is wp.Verdict.LOCAL_OPTIMUM


def test_duals_are_prices_and_limits_go_by_the_files_rows(solved):
    assert solved.dual("real_balance")[20] / 100 == pytest.approx(30)
    assert solved.dual("rating_from").index.tolist() == [2, 4, 5]
    assert solved.dual("angle_difference").index.tolist() == [2, 5]
    assert "rating_from[2]" in wp.audit(solved).active


@pytest.mark.parametrize(
    "written",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\t0\t", ", 0, ").replace("\t230", " ... more\n 2.3e2").encode(),
        lambda text: (text + "%{\nmpc.baseMVA = 1;\n%}\n% mpc.bus = [];\nend\n").encode(),
    ],
)
def test_other_spellings_are_the_same_case(tmp_path, written):
    (path := tmp_path / "case.m").write_bytes(written(CASE.read_text()))
    for name, table in vars(read_case(path)).items():
        assert np.array_equal(table, getattr(read_case(CASE), name))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mpc.gencost", "mpc.costs", "no mpc.gencost"),
        ("120\t40", "120", "row 3 of mpc.bus has 12 entries"),
        ("120\t40", "NaN\t40", "'NaN', which is no number"),
        ("120\t40", "Inf\t40", "Row 3 of mpc.bus has an infinite"),
        ("mpc.bus_name", "mpc.bus(:, 3) = 0;\nmpc.bus_name", "it has code"),
        ("mpc.bus_name", "mpc.dcline = [10 20 1];\nmpc.bus_name", "DC lines"),
        ("35\t40\t0.03", "35\t41\t0.03", "Row 5 of mpc.branch names a bus"),
        ("40\t1\t60", "35\t1\t60", "repeats a bus"),
        ("0.01\t0.08", "0\t0", "no impedance"),
        ("2\t0\t0\t2\t30", "1\t0\t0\t2\t30", "no polynomial"),
        ("2\t0\t0\t2\t30", "2\t0\t0\t4\t30", "lacks some of the coefficients"),
        ("10\t3\t0", "10\t2\t0", "reference bus"),
    ],
)
def test_a_case_that_would_be_misread_is_refused(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        wp.problems.power_flow(edited(tmp_path, old, new))


def test_a_negative_rating_and_a_table_that_is_cut_short_are_refused(tmp_path):
    text, path = CASE.read_text(), tmp_path / "case.m"
    head, branches = text.split("mpc.branch = [")
    row = branches.strip().splitlines()[0]
    cells = row.split()
    path.write_text(text.replace(row, " ".join([*cells[:5], "-80", *cells[6:]])))
    with pytest.raises(ValueError, match="negative RATE_A"):
        read_case(path)
    path.write_text(f"{head}mpc.gencost = [2 0 0 1 0];\nmpc.branch = [{row}")
    with pytest.raises(ValueError, match="never closed"):
        read_case(path)


def test_another_encoding_is_named(tmp_path):
    (path := tmp_path / "case.m").write_text(CASE.read_text(), encoding="utf-16")
    with pytest.raises(ValueError, match="not UTF-8"):
        read_case(path)
