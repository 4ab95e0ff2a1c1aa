"""Small labelled photos for the image tests: noisy stripes, whose direction is the class."""

import numpy as np
from PIL import Image

ANGLES = {"across": 90, "slanted": 45, "upright": 0}
QUICK = {"n_anchors": 24, "step": 6, "max_iter": 2, "n_parts": 3, "random_state": 0}


def stripes(name, seed, shape=(40, 48)):
    rng = np.random.default_rng(seed)
    y, x = np.indices(shape)
    angle = np.radians(ANGLES[name] + rng.uniform(-6, 6))
    wave = np.sin((x * np.cos(angle) + y * np.sin(angle)) * rng.uniform(0.6, 1) + rng.uniform(0, 6))
    return np.clip(128 + 70 * wave + rng.normal(0, 20, shape), 0, 255).astype(np.uint8)


def labelled(each, seed=0):
    labels = np.repeat(list(ANGLES), each)
    return [stripes(name, [seed, i]) for i, name in enumerate(labels)], labels


def write_folder(folder, each, seed=0):
    images, labels = labelled(each, seed)
    paths = [folder / name / f"{i:02}.png" for i, name in enumerate(labels)]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return paths, labels


def write_voc(root, splits):
    """Each photo shows two of the three classes. In every fifth, the first of them is difficult."""
    (root / "JPEGImages").mkdir(parents=True)
    (root / "ImageSets/Main").mkdir(parents=True)
    names = list(ANGLES)
    for number, (split, count) in enumerate(splits.items()):
        lines = dict.fromkeys([*(f"{name}_" for name in names), ""], "")
        for i in range(count):
            photo, shown = f"{number}_{i:06}", [names[i % 3], names[(i + 1) % 3]]
            halves = [stripes(name, [number, i]) for name in shown]
            Image.fromarray(np.hstack(halves)).save(root / f"JPEGImages/{photo}.jpg")
            lines[""] += f"{photo}\n"
            for name in names:
                flag = -1 if name not in shown else int(i % 5 != 0 or name != shown[0])
                lines[f"{name}_"] += f"{photo} {flag:2}\n"
        for prefix, text in lines.items():
            (root / f"ImageSets/Main/{prefix}{split}.txt").write_text(text)
    return root
