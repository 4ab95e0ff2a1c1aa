import numpy as np
import pandas as pd
import pytest

from tests.photos import write_folder, write_voc
from wellposed.models.images.folders import read_folder, read_voc


def test_stray_files_are_passed_over_in_silence(tmp_path, recwarn):
    paths, labels = write_folder(tmp_path, 2)
    strays = [".DS_Store", "README.txt", "across/._00.png", "across/Thumbs.db", "__MACOSX/a/1.png"]
    for name in [*strays, ".ipynb_checkpoints/1.png", "upright/@eaDir/1.jpg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found, names = read_folder(str(tmp_path))
    assert (found, names.tolist()) == (paths, labels.tolist())
    assert not recwarn


def test_nested_folders_capitals_links_and_accents(tmp_path):
    folder = tmp_path / "cafe\u0301"
    (folder / "2024").mkdir(parents=True)
    (folder / "2024" / "A.JPG").touch()
    (folder / "2024" / "loop").symlink_to(folder)
    (folder / "dangling.png").symlink_to(tmp_path / "nowhere")
    paths, labels = read_folder(tmp_path)
    assert [path.name for path in paths] == ["dangling.png", "A.JPG"]
    assert labels.tolist() == ["caf\u00e9"] * 2


def test_photos_without_a_class_and_classes_without_photos_are_named(tmp_path):
    (tmp_path / "loose.jpg").touch()
    with pytest.raises(ValueError, match="no subfolder with photos"):
        read_folder(tmp_path)
    write_folder(tmp_path, 1)
    (tmp_path / "dogs").mkdir()
    with pytest.warns(match="no photos in dogs"), pytest.warns(match="loose.jpg"):
        assert len(read_folder(tmp_path)[0]) == 3


def test_voc_lists_give_present_absent_and_difficult(tmp_path):
    root = write_voc(tmp_path / "VOCdevkit/VOC2007", {"trainval": 3, "val": 1})
    for folder in (root, root.parent, tmp_path):
        paths, labels = read_voc(folder)
        assert paths == [root / f"JPEGImages/0_00000{i}.jpg" for i in range(3)]
        assert list(labels.columns) == ["across", "slanted", "upright"]
        np.testing.assert_array_equal(labels, [[np.nan, 1, 0], [0, 1, 1], [1, 0, 1]])
    assert read_voc(root, "val")[1].index.tolist() == ["1_000000"]
    write_voc(root.with_name("VOC2012"), {"train": 1})
    with pytest.raises(ValueError, match=r"Name one of .*VOC2007.*VOC2012"):
        read_voc(tmp_path)


def test_voc_lists_as_people_save_them(tmp_path):
    paths, clean = read_voc(write_voc(tmp_path, {"trainval": 4}))
    path = tmp_path / "ImageSets/Main/upright_trainval.txt"
    lines = ["\t".join(line.split()) + " " for line in reversed(path.read_text().splitlines())]
    path.write_text("\r\n".join([*lines, "", ""]), encoding="utf-8-sig")
    path.rename(path.with_name("dining_table_trainval.txt"))
    paths[0] = paths[0].rename(paths[0].with_suffix(".JPEG"))
    found, labels = read_voc(tmp_path)
    assert found == paths
    pd.testing.assert_series_equal(labels["dining_table"], clean["upright"], check_names=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0_000000 1\n0_000001 2\n", "line 2: expected"),
        ("0_000000\n", "line 1: expected"),
        ("0_000000 1\n0_000000 -1\n", "line 2: 0_000000 is listed twice"),
        ("0_000000 1\n", "no line for 0_000001"),
        ("\n", "is empty"),
    ],
)
def test_a_wrong_voc_list_is_named(tmp_path, text, message):
    write_voc(tmp_path, {"trainval": 2})
    (tmp_path / "ImageSets/Main/across_trainval.txt").write_text(text)
    with pytest.raises(ValueError, match=f"across_trainval.txt.*{message}"):
        read_voc(tmp_path)


def test_a_missing_layout_or_split_is_named(tmp_path):
    with pytest.raises(ValueError, match="not in the VOC layout"):
        read_voc(tmp_path)
    with pytest.raises(ValueError, match=r"CLASS_test\.txt"):
        read_voc(write_voc(tmp_path, {"train": 1}), "test")
