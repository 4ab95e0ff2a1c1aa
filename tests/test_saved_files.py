"""Files that a release wrote keep opening, whole. `answers.npz` holds what it answered."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import wellposed as wp

FOLDER = Path(__file__).parent / "fixtures" / "format-2"
ANSWERS = dict(np.load(FOLDER / "answers.npz"))
TABLE = pd.DataFrame(ANSWERS.pop("X"), columns=["width", "depth", "load"])
IMAGES = ANSWERS.pop("images")
SAVED = sorted({call.split(".")[0] for call in ANSWERS})


@pytest.mark.parametrize("call", ANSWERS)
def test_a_saved_model_gives_the_answers_of_its_release(call):
    name, method = call.split(".")
    model, photos = wp.load(FOLDER / f"{name}.npz"), name.startswith("Image")
    assert type(model).__name__ == name.split("-")[0]
    found = getattr(model, method)(IMAGES if photos else TABLE)
    found = found.components_ if method == "partial_fit" else found
    found = found.toarray() if sparse.issparse(found) else found
    if found.dtype.kind == "f":  # SIFT rounds differently from one processor to another
        np.testing.assert_allclose(found, ANSWERS[call], atol=0.01 if photos else 1e-9)
    else:
        assert found.tolist() == ANSWERS[call].tolist()


def _leaves(node, arrays, path=()):
    if isinstance(node, dict) and node.keys() & {"array", "strings"}:
        yield path, arrays[next(iter(node.values()))].tolist()
    elif isinstance(node, dict | list):
        for key, item in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _leaves(item, arrays, (*path, key))
    else:
        yield path, node


def _content(path):
    with np.load(path) as arrays:
        return dict(_leaves(json.loads(str(arrays["wellposed"]))["state"], arrays))


@pytest.mark.parametrize("name", SAVED)
def test_opening_and_saving_again_loses_nothing(name, tmp_path):
    wp.save(wp.load(FOLDER / f"{name}.npz"), tmp_path / "again.npz")
    before, after = _content(FOLDER / f"{name}.npz"), _content(tmp_path / "again.npz")
    assert len(before) > 10 and {key: after.get(key, "lost") for key in before} == before


def transport(plants=("Seattle", "San Diego")):
    cost = pd.DataFrame([[2.5, 1.7], [2.6, 1.4]], ["Seattle", "San Diego"], ["New York", "Topeka"])
    m = wp.Model("transport")
    ship = m.continuous("ship", (list(plants), cost.columns), lower=0)
    toll = m.continuous("toll", (2, 3))
    need = m.data("need", {"New York": 325, "Topeka": 275})
    m.minimize({"freight": (cost * ship).sum(), "tolls": ((toll - np.eye(2, 3, 1)) ** 2).sum()})
    m.constraint("supply", ship.sum(axis=1) <= pd.Series({"Seattle": 300, "San Diego": 600}))
    m.constraint("demand", ship.sum(axis=0) >= need)
    return m


def test_a_stored_solution_is_a_point_in_any_order_of_labels():
    stored = json.loads((FOLDER / "solution.json").read_text())
    m = transport(("San Diego", "Seattle"))
    found = wp.audit(m, stored)
    assert found.verdict == "LOCAL_OPTIMUM"
    assert found.objective == pytest.approx(300 * 2.5 + 25 * 2.6 + 275 * 1.4)
    assert m.solve("ipopt", start=stored).history["ship"][0][1, 0] == pytest.approx(300)


def test_a_solution_is_still_written_with_the_stored_keys_and_numbers():
    stored = dict(_leaves(json.loads((FOLDER / "solution.json").read_text()), None))
    written = dict(_leaves(transport().solve("ipopt").to_dict(), None))
    assert stored.keys() <= written.keys()
    lasting = [key for key in stored if key[0] not in ("message", "solver")]
    assert {key: written[key] for key in lasting} == pytest.approx(
        {key: stored[key] for key in lasting}, abs=1e-4
    )
