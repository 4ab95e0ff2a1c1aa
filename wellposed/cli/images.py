"""`wellposed images`: train a photo classifier, and label new photos with it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from wellposed.cli.common import Jobs, Out, Scheduler, Seed, workers
from wellposed.files.atomic import check_writable


def images(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER",
            help="A subfolder for each class; or train/ and test/ of that kind; or PASCAL VOC.",
        ),
    ],
    out: Out = Path("out"),
    test: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Test photos, in the same layout.")
    ] = None,
    test_fraction: Annotated[
        float | None,
        typer.Option(help="The share to hold out if there are no test photos; 0.25 by default."),
    ] = None,
    coding: Annotated[
        Literal["vq", "sparse", "lcc", "mixture"], typer.Option(help="How patches are coded.")
    ] = "lcc",
    anchors: Annotated[int, typer.Option(help="The length of a code.", min=1)] = 1024,
    pooling: Annotated[Literal["max", "mean"], typer.Option(help="How codes are pooled.")] = "max",
    patch_size: Annotated[
        list[int] | None,
        typer.Option(
            metavar="PIXELS", help="A patch's side; 16 by default. Repeat for more scales."
        ),
    ] = None,
    step: Annotated[int, typer.Option(help="Pixels between patches.", min=1)] = 8,
    max_side: Annotated[int, typer.Option(help="Shrink larger photos to this.", min=1)] = 320,
    voc_year: Annotated[
        int | None,
        typer.Option(
            metavar="YEAR",
            help="Whose average precision to use; by default that of the folder's name.",
            min=2005,
            max=2012,
        ),
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a photo classifier with dense SIFT, LCC and pyramid pooling, and test it.

    A photo that cannot be read is named and left out. `wellposed apply` labels new photos.
    """
    from wellposed.cli import images_output
    from wellposed.models.images import ImageClassifier
    from wellposed.models.images.splits import read_splits

    check_writable(out, ["model.npz", *images_output.RESULTS])
    own = [out / name for name in images_output.RESULTS]
    train, held = read_splits(folder, test, test_fraction, seed, ignore=own)
    if voc_year and train.labels.ndim == 1:
        raise ValueError("--voc-year applies only to a data set in the VOC layout")
    model = ImageClassifier(
        coding,
        anchors,
        patch_sizes=tuple(patch_size) if patch_size else 16,
        step=step,
        max_side=max_side,
        pooling=pooling,
        random_state=seed,
    )
    typer.echo(f"Training on {train}, to test on {held}.")
    with workers(scheduler, jobs) as n_jobs:
        images_output.run(model, train, held, out, n_jobs, voc_year)


def label_photos(model: Any, paths: Sequence[Path], target: Path, n_jobs: int | None) -> None:
    """Label photos, and those in folders, and write the table `target`."""
    from wellposed.files.tables import write_table
    from wellposed.models.images.evaluation import Predictions
    from wellposed.models.images.folders import find_images

    photos = []
    for path in paths:
        path.stat()
        found = find_images(path) if path.is_dir() else [path]
        if not found:
            raise ValueError(f"{path} has no photos")
        photos += found
    predictions = Predictions(model.set_params(n_jobs=n_jobs, progress=True), photos)
    write_table(target, predictions.columns())
    typer.echo(f"Wrote {target}: labels for {predictions.read.sum():,} photo(s)")
