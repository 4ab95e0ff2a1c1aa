import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, scalar_dtypes

import wellposed as wp
from wellposed.files import archive
from wellposed.files.archive import read_archive, write_archive
from wellposed.files.atomic import replacing, to_json

leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    arrays(scalar_dtypes(), array_shapes(min_dims=0, min_side=0, max_side=3)),
)
keys = st.sampled_from(["dict", "array", "strings", "é"])
states = st.recursive(leaves, lambda s: st.lists(s) | st.dictionaries(keys, s), max_leaves=6)


@given(states)
def test_a_state_comes_back_whole(tmp_path_factory, state):
    path = tmp_path_factory.mktemp("saved") / "model"
    write_archive(path, "Kind", {"state": state})
    np.testing.assert_equal(read_archive(path), ("Kind", {"state": state}))


def test_every_truncation_is_refused(tmp_path):
    path = tmp_path / "model.npz"
    write_archive(path, "LME", {"w": np.arange(50.0)})
    whole = path.read_bytes()
    for length in range(0, len(whole), 17):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"truncated|not a saved"):
            wp.load(path)


def test_foreign_and_newer_files_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "model.npz"
    for write in (lambda: np.savez(path, a=1), lambda: path.write_bytes(pickle.dumps({}))):
        write()
        with pytest.raises(ValueError, match="not a saved wellposed model"):
            wp.load(path)
    np.savez(path, wellposed=np.array([{"format": 1}], dtype=object))
    with pytest.raises(ValueError, match="damaged"):
        wp.load(path)
    write_archive(path, "LME", {})
    with pytest.raises(ValueError, match="LME is incomplete"):
        wp.load(path)
    write_archive(path, "Future", {})
    with pytest.raises(ValueError, match="needs a newer wellposed"):
        wp.load(path)
    monkeypatch.setattr(archive, "VERSION", archive.VERSION - 1)
    with pytest.raises(ValueError, match="saved by a newer wellposed"):
        wp.load(path)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    with pytest.raises(TypeError, match="Cannot save a dict"):
        wp.save({}, path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_json_is_strict():
    assert json.loads(to_json({"r2": np.array([np.nan, 1])})) == {"r2": [None, 1]}
