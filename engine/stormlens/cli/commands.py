"""The commands. Each is the Python function of the same name."""

from typing import Any

import click

import stormlens
from stormlens import settings
from stormlens.cli.calling import call, output, sources
from stormlens.cli.concepts import concepts, nowcast
from stormlens.cli.flags import flags_of
from stormlens.cli.seca import seca
from stormlens.cli.tops import ot


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(stormlens.__version__, prog_name="stormlens")
def root() -> None:
    """Find overshooting storm tops in GOES imagery, and the concepts that drive a model.

    A SOURCE is a file, a folder, a glob or a URL, such as s3://noaa-goes19/ABI-L1b-RadM/.

    Exit codes: 0 done, 1 failed, 2 wrong call, 3 done but some inputs were set aside, 75 another
    run holds the store.
    """


root.add_command(concepts)
root.add_command(nowcast)
root.add_command(ot)
root.add_command(seca)


@root.command()
@click.argument("folder", metavar="DIR")
@flags_of(settings.Demo)
def demo(**arguments: Any) -> int:
    """Find overshooting tops and discover concepts in synthetic storms.

    Example: stormlens demo demo
    """
    return call(stormlens.demo, arguments)


@root.command()
@click.argument("store")
def info(store: str) -> None:
    """Show what a store holds.

    Example: stormlens info archive.zarr
    """
    click.echo(stormlens.info(store))


@root.command()
@click.argument("store")
@flags_of(settings.Check)
def check(**arguments: Any) -> int:
    """Read a whole store, and name what is lost or damaged.

    The command that wrote the store repairs it when it is run again.

    Example: stormlens check archive.zarr
    """
    return call(stormlens.check, arguments)


@root.command()
@click.argument("job", metavar="JOB.toml")
@flags_of(settings.RunJob)
def run(**arguments: Any) -> int:
    """Run the steps of a job file, and leave a record.

    Example: stormlens run jobs/nightly.toml --dry-run
    """
    return call(stormlens.run, arguments, show=bool(arguments["dry_run"]))


@root.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    help="The folder for bench.json, bench.png and scratch stores. Default: stormlens-bench.",
)
@click.option("--model", metavar="MODEL.json", help="Default: a synthetic one of the usual size.")
@flags_of(settings.Bench)
def bench(**arguments: Any) -> int:
    """Measure each stage on this machine or a cluster.

    SOURCE is one archive, or NOAA's files. With none, the scenes are synthetic.

    Example: stormlens bench archive.zarr
    """
    return call(stormlens.bench, arguments, show=True)


@root.command()
@click.argument("store")
@output("STORE", "The texture store to make, or to add to.")
@flags_of(settings.Texture)
def texture(**arguments: Any) -> int:
    """Compute co-occurrence features for every window of a variable.

    Example: stormlens texture archive.zarr --variable temperature -o texture.zarr
    """
    return call(stormlens.texture_store, arguments)


@root.command()
@click.argument("store")
@output("STORE", "The store for the labels, with objects.parquet in it.")
@flags_of(settings.Segment)
def segment(**arguments: Any) -> int:
    """Split a variable into objects by watershed, and measure them.

    Example: stormlens segment archive.zarr --variable temperature --below 235 -o clouds.zarr
    """
    return call(stormlens.segment, arguments)


@root.group()
def ingest() -> None:
    """Bring satellite and radar files into a store."""


@ingest.command()
@sources
@output("ARCHIVE", "The archive to make, or to add to.")
@flags_of(settings.Write)
def abi(**arguments: Any) -> int:
    """Store channels 2 and 13 of ABI L1b or CMIP files.

    Example: stormlens ingest abi downloads/ -o archive.zarr
    """
    return call(stormlens.ingest_abi, arguments)


@ingest.command()
@sources
@output("STORE", "The archive or detections store to label.")
@flags_of(settings.IngestMrms)
def mrms(**arguments: Any) -> int:
    """Label scenes with the convection in MRMS PrecipFlag files.

    Example: stormlens ingest mrms radar/ -o archive.zarr
    """
    return call(stormlens.ingest_mrms, arguments)


@ingest.command()
@sources
@output("ARCHIVE", "The radar archive to make, or to add to.")
@flags_of(settings.IngestRadar)
def radar(**arguments: Any) -> int:
    """Store gridded radar as mm/h: CF netCDF, Zarr or MRMS PrecipRate.

    Example: stormlens ingest radar composites/ -o radar.zarr
    """
    return call(stormlens.ingest_radar, arguments)
