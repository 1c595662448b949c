"""The commands that train a forecast network or explain one."""

from typing import Any

import click

import stormlens
from stormlens import settings
from stormlens.cli.calling import call, given, output
from stormlens.cli.flags import flags_of
from stormlens.errors import DONE, printable

discovery = click.argument("discovery", metavar="DIR")
labels = click.option("--labels", metavar="LABELS.csv", help="Your own labels of rain systems.")


@click.group()
def nowcast() -> None:
    """Train a small forecast network, for concepts to explain."""


@nowcast.command()
@click.argument("archive")
@output("UNET.safetensors", "The file to write.")
@flags_of(settings.TrainNowcast)
def train(**arguments: Any) -> int:
    """Fit a small U-Net that forecasts rain classes.

    Example: stormlens nowcast train radar.zarr -o unet.safetensors
    """
    return call(stormlens.nowcast_train, arguments)


@click.group()
def concepts() -> None:
    """Find and use the rain mechanisms that a network has learnt."""


@concepts.command()
@click.argument("archive")
@output("DIR", "The folder for index.html, summary.json, the tables and the models.")
@click.option(
    "--weights",
    metavar="FILE",
    help="Those of --network; or a U-Net from `nowcast train`, which is otherwise trained now.",
)
@labels
@flags_of(settings.Discover)
def discover(**arguments: Any) -> int:
    """Write an atlas of the rain mechanisms in a network's layer.

    Run it again to resume, or with other settings: only what they change is made anew.

    Example: stormlens concepts discover radar.zarr -o atlas

    \b
    With your own network, described by the flags from --layer to --coarsen:
      stormlens concepts discover radar.zarr -o atlas
        --network mylab.py:build --weights mylab.pt --layer encoder.3
    """
    return call(stormlens.concepts_discover, arguments)


@concepts.command()
@discovery
@click.argument("archive")
@output("DIR", "The folder for the tables, to make or to add to.")
@flags_of(settings.Apply)
def apply(**arguments: Any) -> int:
    """Find the systems in new scenes, and their concepts.

    DIR is an output of `concepts discover`.

    Example: stormlens concepts apply atlas radar.zarr -o scored
    """
    return call(stormlens.concepts_apply, arguments)


@concepts.command()
@discovery
@click.option("-o", "--output", metavar="TABLE", help="Also write it there, as .csv or .parquet.")
@click.option("--applied", metavar="DIR", help="An output of `concepts apply`, to search too.")
@flags_of(settings.Similar)
def similar(**arguments: Any) -> int:
    """List a system, and then its analogues from other events.

    DIR is an output of `concepts discover`. Times are UTC, and rates mm/h.

    Example: stormlens concepts similar atlas --time 2016-06-11T16:50
    """
    table = stormlens.concepts_similar(**given(arguments))
    shown = table.assign(name=table["name"].map(printable)).dropna(axis=1, how="all")
    click.echo(shown.to_string(index=False, float_format="{:.3f}".format))
    return DONE


@concepts.command()
@discovery
@output("DIR", "The survey's folder.")
@labels
@click.option(
    "--answers",
    metavar="SOURCE",
    multiple=True,
    help="Score these files, one for each person; or a folder or glob.",
)
@click.option("--archive", metavar="ARCHIVE", help="Where the radar lies, if it has moved.")
@flags_of(settings.Survey)
def survey(**arguments: Any) -> int:
    """Write a blind questionnaire, or score its answers.

    DIR is an output of `concepts discover`. Each question asks for the odd one out of four systems.

    Example: stormlens concepts survey atlas -o survey

    Later: stormlens concepts survey atlas -o survey --answers returned/
    """
    return call(stormlens.concepts_survey, arguments, show=bool(arguments["answers"]))
