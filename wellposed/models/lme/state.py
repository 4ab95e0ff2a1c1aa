"""A fitted picture as plain values. The keys are part of the file format, and must not change."""

from dataclasses import asdict, replace
from typing import Any, cast

import numpy as np

from wellposed.files.archive import Shapes
from wellposed.landscapes.graph import MergeTree
from wellposed.landscapes.symmetry import Symmetry
from wellposed.models.lme.classifier import Classifier
from wellposed.models.lme.maps import Kernel, KernelMap, LinearMap, Map
from wellposed.models.lme.report import Drawing, Report
from wellposed.models.lme.samples import LabelledSamples, label_samples
from wellposed.models.lme.surface import Surface
from wellposed.models.lme.wells import BasinMap, Profile

# The sizes of each saved array: n samples, p inputs, k minima, b passes and q components.
_SHAPES = (
    "X:np f:n owner:n basins:n joined:n minima:k radius:kp lower:p upper:p period:p on_wall:k "
    "order:k passes:b sampled:b origin:p per_width:tp shares:t landmarks:mp centres:cq weights:c "
    "sites:kp per_side:p positions:kq axes:kpq reach:k2 rise:k2 own:k51 extent:2q extra_minima:eq "
    "exact:b knots:2j cover:up maps:gii kinds:a"
)


def saved(found: Drawing) -> dict[str, Any]:
    """Return everything that a picture needs to transform, predict, invert and be drawn."""
    samples, embedding = found.samples, asdict(cast(KernelMap, found.map))
    table = asdict(replace(samples, region=None))
    table["tree"] |= {"basin": None, "pass_rows": None}
    if isinstance(linear := found.map, LinearMap):
        basis = {"origin": linear.origin, "per_width": linear.scale[None], "landmarks": None}
        embedding = {"basis": basis | {"shares": np.ones(1)}, "beta": linear.beta}
    return ({"wells": embedding} if found.map.wells else embedding) | {
        # A model's constraints are code, so only the fact that there were some is kept.
        "samples": table | {"region": samples.region and "not saved"},
        "g": asdict(cast(Surface, found.g)),
        "report": asdict(found.report),
        "extent": found.extent,
        "extra_minima": found.extra,
        "peaks": found.peaks,
    }


def _check(saved: dict[str, Any], shapes: Shapes) -> None:
    table = dict(entry.split(":") for entry in _SHAPES.split())
    for name, value in saved.items():
        if isinstance(value, dict):
            shapes.sizes.pop("m", None)  # each basis has its own number of landmarks
            _check(
                value,
                Shapes(p=shapes.sizes["i"] - 1, i=shapes.sizes["i"])
                if name == "symmetry"
                else shapes,
            )
        elif name in table and isinstance(value, np.ndarray):
            sizes = [int(size) if size.isdigit() else size for size in table[name]]
            shapes.check(name, value, *sizes, kinds="fiub", finite=name not in ("lower", "upper"))


def _map(saved: dict[str, Any]) -> Map:
    def smooth(part: dict[str, Any]) -> KernelMap:
        return KernelMap(Kernel(**part["basis"]), part["beta"])

    if wells := saved.get("wells"):
        c = wells["classifier"] | {"correction": smooth(wells["classifier"]["correction"])}
        return (Profile if "knots" in wells else BasinMap)(
            **wells | {"classifier": Classifier(**c), "shared": smooth(wells["shared"])}
        )
    if (basis := saved["basis"])["landmarks"] is None:
        return LinearMap(basis["origin"], basis["per_width"][0], saved["beta"])
    return smooth(saved)


def restored(saved: dict[str, Any]) -> Drawing:
    """Return the drawing that was saved, by this release or an earlier one."""
    k, p = len(saved["samples"]["minima"]), len(saved["samples"]["lower"])
    _check(saved, Shapes(b=k - 1, j=2 * k + 1, i=p + 1))
    if len(saved["peaks"]) < saved["report"]["minima_kept"] - 1 and saved["extent"].shape[1] == 1:
        raise ValueError("peaks are missing")
    s, g = saved["samples"], Surface(**saved["g"])
    if "tree" in s:
        symmetry = s.get("symmetry") and Symmetry(**s["symmetry"])
        samples = LabelledSamples(**s | {"tree": MergeTree(**s["tree"]), "symmetry": symmetry})
    else:
        box = s["lower"], s["upper"]
        samples = label_samples(s["X"], s["f"], minima=s["minima"], radius=s["radius"], bounds=box)
    n, k, order = len(samples.f), len(samples.minima), samples.tree.order
    for rows, count in [(samples.minima, n), (samples.owner, k), (samples.basins, k), (order, k)]:
        if rows.dtype.kind != "i" or rows.min() < -1 or rows.max() >= count:
            raise ValueError("an index is out of range")
    fields: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in saved["report"].items()}
    embedding, none = _map(saved), samples.minima[:0]
    places = saved["extent"], saved["extra_minima"], saved["peaks"]
    return Drawing(
        samples, embedding, g, embedding(samples.X), Report(**fields), *places, none, none
    )
