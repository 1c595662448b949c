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
    """The embedded forecast network."""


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
    """What a forecast network has learnt: discover, apply, similar, survey."""


@concepts.command()
@click.argument("archive")
@output("DIR", "The folder for index.html, summary.json, the tables and the models.")
@click.option(
    "--weights",
    metavar="FILE",
    help="Of --network, or from `nowcast train`. Default: train a U-Net now.",
)
@labels
@flags_of(settings.Discover)
def discover(**arguments: Any) -> int:
    """Find the rain mechanisms in a network's layer, and write their atlas.

    Run it again to resume, or with other settings: only what they change is made anew.

    Example: stormlens concepts discover radar.zarr -o atlas
    """
    return call(stormlens.concepts_discover, arguments)


@concepts.command()
@discovery
@click.argument("archive")
@output("DIR", "The folder for the tables, to make or to add to.")
@flags_of(settings.Apply)
def apply(**arguments: Any) -> int:
    """Find the systems in new scenes, and their concepts.

    Example: stormlens concepts apply atlas tonight.zarr -o scored
    """
    return call(stormlens.concepts_apply, arguments)


@concepts.command()
@discovery
@click.option("-o", "--output", metavar="TABLE.csv", help="Also write the table there.")
@click.option("--applied", metavar="DIR", help="An output of `concepts apply`, to search too.")
@flags_of(settings.Similar)
def similar(**arguments: Any) -> int:
    """List a system, and then its analogues from other events.

    Example: stormlens concepts similar atlas --time 2016-06-11T16:50
    """
    table = stormlens.concepts_similar(**given(arguments))
    shown = table.assign(name=table["name"].map(printable)).dropna(axis=1, how="all")
    click.echo(shown.to_string(float_format="{:.3f}".format))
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
@flags_of(settings.Survey)
def survey(**arguments: Any) -> int:
    """Write a blind odd-one-out questionnaire, or score its answers.

    Example: stormlens concepts survey atlas -o survey
    """
    return call(stormlens.concepts_survey, arguments, show=bool(arguments["answers"]))
