import struct
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.photos import stripes
from wellposed.files import images
from wellposed.files.images import UnreadableImageError, read_grey

GREY = stripes("slanted", 0)
CLEAN = read_grey(GREY)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *[(mode, "png") for mode in ("L", "LA", "P", "RGB", "RGBA")],
        *[(mode, "tif") for mode in ("CMYK", "I", "F")],
        ("RGB", "bmp"),
        ("L", "gif"),
        ("L", "pgm"),
    ],
)
def test_every_lossless_form_gives_the_same_pixels(tmp_path, mode, suffix):
    Image.fromarray(GREY).convert(mode).save(path := tmp_path / f"photo.{suffix}")
    np.testing.assert_array_equal(read_grey(path), CLEAN)


@pytest.mark.parametrize(("gain", "suffix"), [(257, "png"), (16, "png"), (257, "tif"), (4, "pgm")])
def test_sixteen_bits_are_neither_clipped_nor_crushed(tmp_path, gain, suffix):
    kind = np.int32 if suffix == "pgm" else np.uint16  # Older Pillows write a deep PGM only so.
    Image.fromarray(GREY.astype(kind) * gain).save(path := tmp_path / f"deep.{suffix}")
    np.testing.assert_array_equal(read_grey(str(path)), CLEAN)


def test_arrays_of_any_type_agree_with_files():
    opaque = np.dstack([GREY] * 3 + [np.full_like(GREY, 255)])
    for image in (GREY / 255, GREY[..., None], opaque, opaque / 255, GREY.astype(int).tolist()):
        assert np.abs(read_grey(image).astype(int) - CLEAN).max() <= 1
    np.testing.assert_array_equal(read_grey(Image.fromarray(GREY)), CLEAN)
    np.testing.assert_array_equal(read_grey(GREY > 128), 255 * (GREY > 128))


def test_colour_is_weighted_as_pillow_weights_it():
    colour = np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)
    expected = read_grey(Image.fromarray(colour).convert("L"))
    assert np.abs(read_grey(colour).astype(int) - expected).max() <= 1


def test_what_is_transparent_becomes_white(tmp_path):
    ink = np.zeros((*GREY.shape, 4), np.uint8)
    ink[..., 3] = 255 - GREY
    Image.fromarray(ink).save(tmp_path / "ink.png")
    assert np.abs(read_grey(tmp_path / "ink.png").astype(int) - CLEAN).max() <= 1


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, GREY[:, ::-1]), (3, GREY[::-1, ::-1]), (6, np.rot90(GREY)), (8, np.rot90(GREY, -1))],
)
def test_exif_rotation_is_undone(tmp_path, orientation, stored, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    quality = {"quality": 100} if suffix == "jpg" else {}
    Image.fromarray(stored).save(path := tmp_path / f"turned.{suffix}", exif=exif, **quality)
    assert np.abs(read_grey(path).astype(int) - CLEAN).max() <= (3 if quality else 0)


@given(st.integers(1, 90), st.integers(1, 90), st.integers(1, 60))
def test_images_shrink_to_the_longer_side_and_never_grow(height, width, side):
    grey = read_grey(stripes("slanted", 0, (height, width)), side)
    assert max(grey.shape) == min(side, max(height, width))
    assert min(grey.shape) >= 1


def test_a_large_jpeg_shrinks_to_the_same_picture(tmp_path):
    large = Image.fromarray(GREY).resize((960, 800), Image.Resampling.BICUBIC)
    large.save(tmp_path / "large.jpg", quality=95)
    assert np.abs(read_grey(tmp_path / "large.jpg", 96) - 1.0 * read_grey(large, 96)).mean() < 3


def test_unreadable_files_are_named_with_the_cause(tmp_path, monkeypatch):
    Image.fromarray(GREY).save(whole := tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes(whole.read_bytes()[:600])
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "page.jpg").write_text("<html>Not found</html>")
    causes = {"cut": "truncated", "empty": "empty", "page": "not an image", "gone": "No such"}
    for name, cause in causes.items():
        with pytest.raises(UnreadableImageError, match=rf"{name}\.jpg: .*{cause}"):
            read_grey(tmp_path / f"{name}.jpg")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(UnreadableImageError, match=r"whole\.jpg: .*exceeds limit"):
        read_grey(whole)
    monkeypatch.setattr(images, "MAX_FILE_BYTES", 100)
    with pytest.raises(UnreadableImageError, match=r"whole\.jpg: larger than"):
        read_grey(whole)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros(9), "shape"),
        (np.zeros((3, 20, 20)), "channels"),
        (np.zeros((0, 5)), "shape"),
        (np.full((5, 5), np.nan), "NaN"),
        (np.zeros((5, 5), complex), "real numbers"),
    ],
)
def test_bad_arrays_are_refused(image, message):
    with pytest.raises(ValueError, match=message):
        read_grey(image)


def png(path, samples, bits, key):
    """Pillow cannot write every depth, so this follows the PNG specification."""
    colour = samples.ndim == 3
    digits = samples.reshape(len(samples), -1, 1).astype(int) >> np.arange(bits)[::-1] & 1
    rows = np.packbits(digits.reshape(len(samples), -1), axis=1)
    chunks = [
        b"IHDR" + struct.pack(">2I5B", *samples.shape[1::-1], bits, 2 * colour, 0, 0, 0),
        b"tRNS" + struct.pack(">H", key) * (3 if colour else 1),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)),
        b"IEND",
    ]
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


@pytest.mark.parametrize(("bits", "channels"), [(2, 1), (4, 1), (8, 1), (16, 1), (8, 3), (16, 3)])
def test_a_level_that_is_declared_transparent_becomes_white(tmp_path, bits, channels):
    third = (2**bits - 1) // 3
    samples = np.dstack([third * np.tile([0, 1, 2, 1], (2, 1))] * channels).squeeze()
    found = read_grey(png(tmp_path / "keyed.png", samples, bits, key=third))
    assert found.tolist() == [[0, 255, 170, 255]] * 2


@pytest.mark.parametrize(
    ("stored", "photometric"),
    [
        (255 - GREY, "miniswhite"),
        (65535 - 257 * GREY.astype(np.uint16), "miniswhite"),
        (255 - GREY.astype(np.float32), "miniswhite"),
        (GREY.astype(np.uint32) << 24, "minisblack"),
        (GREY.astype(np.uint32) + 4_000_000_000, "minisblack"),
        (GREY.astype(np.int32) - 128, "minisblack"),
        ((GREY.astype(int) - 128).astype(np.int8), "minisblack"),
    ],
    ids=lambda value: str(getattr(value, "dtype", value)),
)
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_tiff_is_read_as_its_tags_say(tmp_path, stored, photometric, compression):
    tifffile.imwrite(tmp_path / "t.tif", stored, photometric=photometric, compression=compression)
    np.testing.assert_array_equal(read_grey(tmp_path / "t.tif"), CLEAN)
