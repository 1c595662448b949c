"""Rendering a page, and the figures that its folder keeps."""

from functools import partial
from typing import Any

import jinja2
import pandas as pd

from stormlens.archive.describe import counted
from stormlens.report.memory import KeptPictures


def _score_text(value: float | None, name: str = "") -> str:
    """Accuracies and Brier scores differ only in their later digits."""
    digits = 5 if name.startswith("accuracy") or name == "brier" else 3
    return "n/a" if pd.isna(value) else f"{value:z.{digits}f}"


def _figure_text(value: float) -> str:
    """Two or three digits, with no exponent."""
    return f"{value:z,.{0 if abs(value) >= 10 else 1 if abs(value) >= 1 else 2}f}"


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("stormlens.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "counted": counted,
        "score": _score_text,
        "figure": _figure_text,
    }
    return environment.get_template(template).render(values)


def kept_figure(kept: KeptPictures, key: str, figure: str, *arguments: Any) -> str:
    """`figure` names a function of `figures`, which is imported only if one must be drawn."""
    return kept.get(key, partial(_draw, figure, *arguments))


def _draw(figure: str, *arguments: Any) -> str:
    from stormlens.report import figures

    return str(getattr(figures, figure)(*arguments))
