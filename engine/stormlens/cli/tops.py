"""The commands about overshooting tops."""

from typing import Any

import click

import stormlens
from stormlens import settings
from stormlens.cli.calling import call, output, sources
from stormlens.cli.flags import flags_of

model = click.option(
    "--model",
    metavar="MODEL.json",
    help="A model from `ot train`. Default: the infrared-window method, which needs none.",
)
labels = click.option(
    "--labels",
    metavar="ARCHIVE",
    help="A store with radar labels. Default: the one that is scored, or else its archive.",
)


@click.group()
def ot() -> None:
    """Overshooting tops: train, edit and explain a model; detect, verify, catalogue and map."""


@ot.command()
@sources
@output("STORE", "The features store to make, or to add to.")
@flags_of(settings.Features)
def features(**arguments: Any) -> int:
    """Compute the paper's three features, or the extended eight.

    SOURCE is one archive, or NOAA's files.

    Example: stormlens ot features archive.zarr -o features.zarr
    """
    return call(stormlens.ot_features, arguments)


@ot.command()
@click.argument("archive")
@output("MODEL.json", "The model file to write.")
@flags_of(settings.Train)
def train(**arguments: Any) -> int:
    """Fit an Explainable Boosting Machine on a labelled archive.

    Example: stormlens ot train archive.zarr -o model.json
    """
    return call(stormlens.ot_train, arguments)


@ot.command()
@sources
@output("STORE", "The detections store to make, or to add to.")
@model
@flags_of(settings.Detect)
def detect(**arguments: Any) -> int:
    """Detect overshooting tops, with a model or without one.

    SOURCE is one archive, or NOAA's files.

    Example: stormlens ot detect abi/ -o tops.zarr
    """
    return call(stormlens.ot_detect, arguments)


@ot.command()
@click.argument("store")
@output("DIR", "The folder for index.html, summary.json and the tables.")
@labels
@model
@flags_of(settings.Verify)
def verify(**arguments: Any) -> int:
    """Score detections against radar, and write a report.

    STORE holds detections. Or it is a labelled archive, in which tops are
    detected and counted, and no pixel is written.

    Example: stormlens ot verify tops.zarr --labels archive.zarr -o report
    """
    return call(stormlens.ot_verify, arguments)


@ot.command()
@click.argument("contenders", nargs=-1, required=True, metavar="CONTENDER...")
@output("DIR", "The folder for index.html and the tables.")
@labels
@click.option(
    "--paper",
    metavar="MODEL.json",
    help="A model to score by the paper's rules, beside its counts.",
)
@flags_of(settings.Compare)
def compare(**arguments: Any) -> int:
    """Score detectors on the same pixels, with paired differences.

    A CONTENDER is a detections store. Or it is a model file or the word
    infrared-window, and runs on the archive of --labels.

    Example: stormlens ot compare tops.zarr ebm.zarr -o comparison
    """
    return call(stormlens.ot_compare, arguments, show=True)


@ot.command()
@click.argument("model", metavar="MODEL.json")
@click.argument("edits", metavar="EDITS.toml")
@output("MODEL.json", "The new model file to write.")
@click.option(
    "--archive",
    metavar="ARCHIVE",
    help="A labelled archive on which to score the edits and pick the threshold again.",
)
@flags_of(settings.Edit)
def edit(**arguments: Any) -> int:
    """Flatten, scale, shift, set or make monotone a model's terms.

    \b
    EDITS.toml has a table for each edit, such as:
      [[edits]]
      term = "temperature"
      action = "monotone"
      direction = "falling"

    Example: stormlens ot edit model.json edits.toml -o edited.json
    """
    return call(stormlens.ot_edit, arguments, show=True)


@ot.command()
@click.argument("model", metavar="MODEL.json")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@output("DIR", "The folder for index.html, terms.nc and point.csv.")
@flags_of(settings.Explain)
def explain(**arguments: Any) -> int:
    """Show a model's curves, and what each term adds in a scene.

    SOURCE is one archive, or NOAA's files. With none, only the curves are shown.

    Example: stormlens ot explain model.json abi/ --time 2019-07-28T11:47 -o why
    """
    return call(stormlens.ot_explain, arguments)


@ot.command()
@click.argument("store")
@output("TOPS.parquet", "The file to write: .parquet, .csv or .geojson.")
@click.option(
    "--reports", metavar="TABLE", help="Storm reports to match, with time, latitude and longitude."
)
@flags_of(settings.Catalog)
def catalog(**arguments: Any) -> int:
    """List each top of a detections store, linked into tracks.

    Example: stormlens ot catalog tops.zarr -o tops.parquet
    """
    return call(stormlens.ot_catalog, arguments)


@ot.command()
@click.argument("store")
@output("DIR", "The folder for the netCDF files and index.html.")
@flags_of(settings.Climatology)
def climatology(**arguments: Any) -> int:
    """Map how often tops occur, by month and by local solar hour.

    Example: stormlens ot climatology tops.zarr -o climatology
    """
    return call(stormlens.ot_climatology, arguments)
