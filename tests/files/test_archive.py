import json
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, scalar_dtypes

import wellposed as wp
from wellposed.files import archive
from wellposed.files.archive import Shapes, read_archive, write_archive
from wellposed.files.atomic import check_writable, replacing, to_json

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


def test_a_terminated_write_leaves_nothing(tmp_path):
    program = (
        "import signal, sys; from wellposed.files.atomic import replacing\n"
        "with replacing(sys.argv[1]) as path:\n"
        "    path.write_text('half'); signal.raise_signal(signal.SIGTERM)"
    )
    ended = subprocess.run([sys.executable, "-c", program, tmp_path / "result.txt"])
    assert ended.returncode == -signal.SIGTERM and not list(tmp_path.iterdir())


def test_a_full_disk_is_reported_under_the_files_own_name(tmp_path):
    with pytest.raises(OSError, match=r"result\.txt"), replacing(tmp_path / "result.txt") as path:
        path.write_text("half")
        raise OSError(28, "No space left on device")
    assert not list(tmp_path.iterdir()) and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_replaced_file_keeps_its_links_and_permissions(tmp_path):
    (real := tmp_path / "real.txt").touch(0o600)
    (link := tmp_path / "link.txt").symlink_to(real)
    with replacing(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink() and real.read_text() == "new" and real.stat().st_mode % 512 == 0o600


def test_an_unwritable_place_is_found_without_a_trace(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "model.npz").mkdir()
    check_writable(tmp_path / "new" / "deeper", ["model.npz"])
    for folder, cause in [("file/inside", "not a folder"), ("new/" + "n" * 300, "too long")]:
        with pytest.raises(ValueError, match=cause):
            check_writable(tmp_path / folder)
    with pytest.raises(OSError, match="is a folder"):
        check_writable(tmp_path, ["model.npz"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "model.npz"]


def test_named_sizes_must_agree():
    shapes = Shapes(d=2)
    shapes.check("B", np.zeros((3, 2)), "L", "d")
    shapes.check("w", np.zeros(3), "L")
    for wrong in (np.zeros(2), np.zeros((3, 1)), np.full(3, np.nan), np.full(3, "a"), None):
        with pytest.raises(ValueError, match=r"^w "):
            shapes.check("w", wrong, "L")
