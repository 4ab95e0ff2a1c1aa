"""A fitted picture as plain values. The keys are part of the file format, and must not change."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from wellposed.files.shapes import Shapes
from wellposed.landscapes.graph import MergeTree
from wellposed.models.lme.classifier import Classifier
from wellposed.models.lme.maps import Basis, Embedding
from wellposed.models.lme.picture import Picture
from wellposed.models.lme.report import Inspection, Report
from wellposed.models.lme.samples import LabelledSamples, label_samples
from wellposed.models.lme.surface import Surface
from wellposed.models.lme.wells import BasinMap

# The sizes of each saved array: n samples, p inputs, k minima, b passes and q components.
_SHAPES = (
    "X:np f:n owner:n basins:n joined:n minima:k radius:kp lower:p upper:p period:p on_wall:k "
    "order:k passes:b sampled:b origin:p per_width:tp shares:t landmarks:mp centres:cq weights:c "
    "sites:kp per_side:p positions:kq axes:kpq reach:k2 rise:k2 own:k51 extent:2q extra_minima:eq"
)


def of_picture(picture: Any) -> dict[str, Any]:
    """Return everything that a picture needs to transform, predict, invert and be drawn."""
    samples, embedding = picture.samples_, asdict(picture._embedding)
    tree = replace(samples.tree, basin=None, pass_rows=None)
    return (embedding if "beta" in embedding else {"wells": embedding}) | {
        # A model's constraints are code, so only the fact that there were some is kept.
        "samples": asdict(replace(samples, tree=tree, region=samples.region and "not saved")),
        "g": asdict(picture._g),
        "report": asdict(picture.report_),
        "extent": picture.extent_,
        "extra_minima": picture.extra_minima_,
        "peaks": picture.peaks_,
    }


def _check(saved: dict[str, Any], shapes: Shapes) -> None:
    table = dict(entry.split(":") for entry in _SHAPES.split())
    for name, value in saved.items():
        if isinstance(value, dict):
            shapes.sizes.pop("m", None)  # each basis has its own number of landmarks
            _check(value, shapes)
        elif name in table and isinstance(value, np.ndarray):
            sizes = [int(size) if size.isdigit() else size for size in table[name]]
            shapes.check(name, value, *sizes, kinds="fiub", finite=name not in ("lower", "upper"))


def _smooth(saved: dict[str, Any]) -> Embedding:
    return Embedding(Basis(**saved["basis"]), saved["beta"])


def restore(picture: Picture, saved: dict[str, Any]) -> None:
    """Give a picture the state that `of_picture` returned, in this release or an earlier one."""
    _check(saved, Shapes(b=len(saved["samples"]["minima"]) - 1))
    if len(saved["peaks"]) < saved["report"]["minima_kept"] - 1 and saved["extent"].shape[1] == 1:
        raise ValueError("peaks are missing")
    s, g = saved["samples"], Surface(**saved["g"])
    if "tree" in s:
        samples = LabelledSamples(**s | {"tree": MergeTree(**s["tree"])})
    else:
        box = s["lower"], s["upper"]
        samples = label_samples(s["X"], s["f"], minima=s["minima"], radius=s["radius"], bounds=box)
    n, k, order = len(samples.f), len(samples.minima), samples.tree.order
    for rows, count in [(samples.minima, n), (samples.owner, k), (samples.basins, k), (order, k)]:
        if rows.dtype.kind != "i" or rows.min() < -1 or rows.max() >= count:
            raise ValueError("an index is out of range")
    if wells := saved.get("wells"):
        c = wells["classifier"] | {"correction": _smooth(wells["classifier"]["correction"])}
        wells = BasinMap(
            **wells | {"classifier": Classifier(**c), "shared": _smooth(wells["shared"])}
        )
    fields: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in saved["report"].items()}
    report = Report(**fields)
    none = samples.minima[:0]
    found = Inspection(report, saved["extent"], saved["extra_minima"], saved["peaks"], none, none)
    picture._keep(samples, wells or _smooth(saved), g, found)
