import functools
import gzip
import hashlib
import http.server
import struct
import threading

import numpy as np
import pooch
import pytest
from sklearn.datasets import load_digits

from wellposed.problems import mnist
from wellposed.problems.mnist import Digits, load_mnist
from wellposed.problems.studies.mnist import MnistStudy

DIGITS = load_digits()
IMAGES, LABELS = (DIGITS.images * 15).astype(np.uint8), DIGITS.target.astype(np.uint8)
PARTS = IMAGES[:1200:2], LABELS[:1200:2], IMAGES[1:600:2], LABELS[1:600:2]
ARRAYS = dict(zip(mnist._FILES, PARTS, strict=True))


def idx(array):
    return (
        bytes([0, 0, 8, array.ndim])
        + struct.pack(f">{array.ndim}I", *array.shape)
        + array.tobytes()
    )


def write(folder, name_of=lambda name: f"{name}.gz", pack=gzip.compress):
    for name, array in ARRAYS.items():
        (folder / name_of(name)).parent.mkdir(parents=True, exist_ok=True)
        (folder / name_of(name)).write_bytes(pack(idx(array)))


def same(digits):
    return all(map(np.array_equal, vars(digits).values(), PARTS))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "name_of",
    [
        str,
        "{}.gz".format,
        "MNIST/raw/{}".format,
        "{0}/{0}".format,
        lambda n: n.replace("-i", ".i").replace(".im", "-im"),
    ],
)
def test_the_files_as_people_keep_them(tmp_path, name_of, pack):
    write(tmp_path, name_of, pack)
    assert same(load_mnist(tmp_path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an idx file of images"),
        (b"<html>Forbidden</html>", "not an idx file"),
        (idx(PARTS[1]), "not an idx file of images"),
        (idx(PARTS[0])[:9], "truncated"),
        (idx(PARTS[0])[:-1], "truncated"),
        (idx(PARTS[0]) + b"\n", "damaged"),
        (gzip.compress(idx(PARTS[0]))[:-50], "truncated"),
        (bytes([0, 0, 8, 3]) + b"\xff" * 12, "declares"),
        (idx(PARTS[0][1:]), "599 images, but .* 600 labels"),
        (idx(PARTS[0][:, 1:]), "differ in size"),
        (None, "has no train-images"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(tmp_path, content, message):
    write(tmp_path)
    path = tmp_path / "train-images-idx3-ubyte.gz"
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(ValueError, match=message) as caught:
        load_mnist(tmp_path)
    assert "train-images" in str(caught.value)


def test_a_download_is_checked_and_kept(tmp_path, monkeypatch):
    write(tmp_path / "site")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(mnist, "URL", f"http://127.0.0.1:{server.server_port}/")
        with pytest.raises(OSError, match="checksum is wrong"):
            load_mnist()
        assert not list((tmp_path / "cache/mnist").iterdir())
        sums = {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in ARRAYS.items()}
        monkeypatch.setattr(mnist, "_FILES", sums)
        assert same(load_mnist())
        server.shutdown()
    assert same(load_mnist())


def test_every_method_learns_the_digits():
    study = MnistStudy(Digits(*PARTS))
    errors = {
        s.method: s.test_error for s in [*study.codes(40, solver="direct"), *study.baselines(100)]
    }
    assert len(errors) == 11
    assert errors.pop("stacked RBMs") < 20  # 600 grey images are few for them
    assert max(errors.values()) < 8, errors


def test_the_test_labels_choose_nothing():
    honest, scrambled = (
        next(MnistStudy(Digits(*PARTS[:3], labels)).codes(20, solver="direct"))
        for labels in (PARTS[3], PARTS[3][::-1])
    )
    assert (honest.settings, honest.validation_error) == (
        scrambled.settings,
        scrambled.validation_error,
    )
    assert scrambled.test_error > 70 > honest.test_error
