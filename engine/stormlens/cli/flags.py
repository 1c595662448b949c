"""A command's flags, made from its settings model. Values stay text, for the model to judge."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, Literal, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from stormlens.settings import Frozen

type Command = Callable[..., Any]
METAVARS = {
    "start": "TIME",
    "end": "TIME",
    "variable": "NAME",
    "value_range": "LOW,HIGH",
    "features": "NAME,...",
    "distances": "N,...",
    "angles": "DEG,...",
    "now": "TIME",
    "every": "MINUTES",
    "bbox": "W,S,E,N",
    "sector": "NAME",
    "scheduler": "ADDRESS",
    "cloud_height": "KM",
    "flags": "N,N,...",
    "max_zenith": "DEG",
    "validate_from": "DATE",
    "units": "TEXT",
    "z_r": "A,B",
    "no_echo": "DBZ",
    **dict.fromkeys(("accumulation", "frame_step", "lead"), "MINUTES"),
    **dict.fromkeys(("layout", "layer_axes", "output_axes"), "AXES"),
    "thresholds": "MM_H,...",
    "network": "MODULE:FACTORY",
    "layer": "NAME",
    "time": "TIME",
    "at": "LAT,LON",
    "apart": "HOURS",
    "block": "COLUMN",
    "question": "NAME",
    "variables": "NAME,...",
    "heavy": "MM_H",
    "tropopause": "K|FILE",
    "tropopause_variable": "NAME",
    "windows": "N,...",
    "tolerances": "KM,...",
    "pixel": "ROW,COLUMN",
    "resolution": "DEG",
    "surface_temperature": "K",
    "within_km": "KM",
    **dict.fromkeys(("slot", "max_gap", "within_minutes"), "MINUTES"),
    **dict.fromkeys(("mean", "std"), "N,..."),
}


def flags_of(model: type[Frozen]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        # Click lists the last option added first, so a command's own come before the shared ones.
        owners = (
            inspect.get_annotations(owner) for owner in model.__mro__ if issubclass(owner, Frozen)
        )
        for name in reversed(dict.fromkeys(name for own in owners for name in own)):
            if name in model.model_fields:
                command = _option(name, model.model_fields[name])(command)
        return command

    return decorate


def _option(name: str, field: FieldInfo) -> Callable[[Command], Command]:
    flag, text = f"--{name.replace('_', '-')}", field.description
    if field.annotation is bool:
        flag += f"/--no-{flag[2:]}" * field.default
        return click.option(flag, is_flag=True, default=None, help=text)
    if field.default is not None and not field.is_required():
        values = field.default if isinstance(field.default, tuple) else (field.default,)
        text = f"{text} Default: {','.join(map(str, values))}."
    metavar = METAVARS.get(name) or "|".join(_choices(field.annotation)) or "N"
    return click.option(flag, metavar=metavar, help=text, required=field.is_required())


def _choices(annotation: Any) -> Iterator[str]:
    for part in get_args(annotation):
        yield from [str(part)] if get_origin(annotation) is Literal else _choices(part)
