"""A fitted picture as plain values. The keys are part of the file format, and must not change."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from wellposed.models.lme.embedding import Basis, Embedding
from wellposed.models.lme.picture import Picture
from wellposed.models.lme.report import Inspection, Report
from wellposed.models.lme.samples import LabelledSamples
from wellposed.models.lme.surface import Surface


def of_picture(picture: Picture) -> dict[str, Any]:
    """Return everything that a picture needs to transform, predict, invert and be drawn."""
    assert isinstance(picture._g, Surface)
    return {
        "samples": asdict(picture.samples_),
        "basis": asdict(picture._embedding.basis),
        "beta": picture._embedding.beta,
        "g": asdict(picture._g),
        "report": asdict(picture.report_) | {"problems": list(picture.report_.problems)},
        "extent": picture.extent_,
        "extra_minima": picture.extra_minima_,
        "peaks": picture.peaks_,
    }


def restore(picture: Picture, saved: dict[str, Any]) -> None:
    """Give a picture the state that `of_picture` returned."""
    samples = LabelledSamples(**saved["samples"])
    report = Report(**saved["report"] | {"problems": tuple(saved["report"]["problems"])})
    found = Inspection(
        report, saved["extent"], saved["extra_minima"], saved["peaks"], samples.minima[:0]
    )
    embedding = Embedding(Basis(**saved["basis"]), saved["beta"])
    picture._keep(samples, embedding, Surface(**saved["g"]), found)
