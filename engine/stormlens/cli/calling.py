"""What the commands have in common."""

from collections.abc import Callable
from typing import Any

import click

from stormlens.cli.flags import Command
from stormlens.errors import DONE, SOME_SET_ASIDE

sources = click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")


def output(metavar: str, text: str) -> Callable[[Command], Command]:
    return click.option("-o", "--output", required=True, metavar=metavar, help=text)


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def call(function: Callable[..., Any], arguments: dict[str, Any], show: bool = False) -> int:
    result = function(**given(arguments))
    if show:
        click.echo(result)
    return SOME_SET_ASIDE if getattr(result, "set_aside", None) else DONE
