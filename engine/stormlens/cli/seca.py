"""The commands that test which concepts a model's decisions go with."""

from typing import Any

import click

import stormlens
from stormlens import settings
from stormlens.cli.calling import call, given, output
from stormlens.cli.flags import flags_of
from stormlens.errors import DONE, printable

report = output("DIR", "The folder for index.html, summary.json and the tables.")
maps = click.option(
    "--saliency", metavar="STORE", help="From `seca saliency`, for the numerical table."
)


@click.group()
def seca() -> None:
    """Test which concepts a model's decisions go with."""


@seca.command()
@click.argument("sources", nargs=-1, required=True, metavar="ARCHIVE|SOURCE...")
@output(
    "STORE",
    "The store to make or to add to, with predictions.csv, overlays and a Label Studio project.",
)
@click.option("--weights", metavar="FILE", help="Of --network, or from `nowcast train`.")
@click.option("--classes", metavar="NAMES.txt", help="The classifier's classes, one on each line.")
@click.option("--model", metavar="MODEL.json", help="Instead: an overshooting-top model.")
@click.option("--discovery", metavar="DIR", help="Instead: the nowcaster of `concepts discover`.")
@flags_of(settings.Saliency)
def saliency(**arguments: Any) -> int:
    """Map what a model looks at, for people to annotate.

    SOURCE is images, for --network. An ARCHIVE suits any of the models.

    Example: stormlens seca saliency photos/ --network net.py:build --weights net.pt -o maps.zarr
    """
    return call(stormlens.seca_saliency, arguments)


@seca.command()
@click.argument("boxes", nargs=-1, required=True, metavar="BOXES...")
@click.option(
    "--predictions",
    required=True,
    metavar="TABLE",
    help="With the columns image and predicted_label.",
)
@report
@maps
@click.option("--synonyms", metavar="TABLE", help="With the columns term and canonical.")
@click.option("--images", metavar="SOURCE", help="For the crops. Default: the saliency's overlays.")
@flags_of(settings.Analyze)
def analyze(**arguments: Any) -> int:
    """Test people's boxes against a model's predictions.

    BOXES are CSV, Label Studio JSON, CVAT XML or COCO JSON.

    Example: stormlens seca analyze boxes.csv --predictions predictions.csv -o report
    """
    return call(stormlens.seca_analyze, arguments)


@seca.command()
@click.argument("report", metavar="DIR")
@click.argument("expressions", nargs=-1, required=True, metavar="EXPRESSION...")
@click.option("-o", "--output", metavar="TABLE.csv", help="Also write the table there.")
@flags_of(settings.Query)
def query(**arguments: Any) -> int:
    """Test expressions of concepts on a report's table.

    DIR is from `seca analyze`, `nowcast` or `tops`. Put each EXPRESSION in quotes.

    Example: stormlens seca query report "face AND NOT (water OR plate)"
    """
    table = stormlens.seca_query(**given(arguments))
    for expression, row in table.iterrows():
        click.echo(printable(str(expression)))
        for name, value in row.items():
            shown = f"{value:.4g}" if isinstance(value, float) else printable(str(value))
            click.echo(f"  {name:<18}{shown}")
    return DONE


@seca.command()
@click.argument("discovery", metavar="DIR")
@report
@click.option(
    "--applied", metavar="DIR", help="Take the systems of this output of `concepts apply`."
)
@click.option(
    "--archive", metavar="ARCHIVE", help="Where the radar lies. Default: the discovery's."
)
@maps
@flags_of(settings.StudyNowcast)
def nowcast(**arguments: Any) -> int:
    """Test a nowcaster's concepts against its forecasts.

    DIR is from `concepts discover`. Which concepts go with heavy rain, and with false alarms?

    Example: stormlens seca nowcast atlas -o drivers
    """
    return call(stormlens.seca_nowcast, arguments)


@seca.command()
@click.argument("store")
@report
@click.option("--labels", metavar="ARCHIVE", help="Default: the store's own, or its archive's.")
@click.option(
    "--model", metavar="MODEL.json", help="For an archive. Default: infrared-window texture."
)
@flags_of(settings.StudyTops)
def tops(**arguments: Any) -> int:
    """Test storms' properties against a detector's errors.

    STORE is an archive, or detections. Which go with hits, misses and false alarms?

    Example: stormlens seca tops archive.zarr --model model.json -o errors
    """
    return call(stormlens.seca_tops, arguments)
