"""Rendering a page, and the verification report."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jinja2
import pandas as pd

from stormlens.archive.describe import counted
from stormlens.report.memory import KeptPictures, digest
from stormlens.report.subjects import OUTCOME_COLOURS, Curve, SceneMap
from stormlens.verify.intervals import FEWEST_DAYS
from stormlens.verify.summary import Summary

SPLIT_NAMES = {
    "unseen": "Unseen days",
    "validation": "Validation days",
    "training": "Training days",
    "all": "All days",
}
OF_PROBABILITIES = {
    "Precision against recall": ("precision_recall", "thresholds"),
    "Reliability": ("reliability", "reliability"),
}


def split_names(summary: Summary) -> dict[str, str]:
    """To a method that is not trained, every day is unseen."""
    return SPLIT_NAMES if "model_sha256" in summary.settings else {"unseen": SPLIT_NAMES["all"]}


def _score_text(value: float | None, name: str = "") -> str:
    """Accuracies and Brier scores differ only in their later digits."""
    return (
        "n/a"
        if pd.isna(value)
        else f"{value:z.{5 if name.startswith('accuracy') or name == 'brier' else 3}f}"
    )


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


def _draw(figure: str, *arguments: Any) -> str:
    from stormlens.report import figures

    return str(getattr(figures, figure)(*arguments))


def verification_page(
    summary: Summary,
    tables: Mapping[str, pd.DataFrame],
    score_names: Mapping[str, str],
    curves: Sequence[Curve],
    maps: Sequence[tuple[str, str, SceneMap | None]],
    cause_names: Mapping[str, str],
    kept: KeptPictures,
) -> str:
    """`maps` are titles and keys, with the pixels of each map that `kept` lacks."""

    def picture(key: str, figure: str, *arguments: Any) -> str:
        return kept.get(key, partial(_draw, figure, *arguments))

    names = split_names(summary)
    synthetic, synthetic_model = summary.synthetic, "model_trained_on" in summary.settings
    scored = tables["overall"], tables["by_day"]
    own = {name: table[table["split"] == summary.split] for name, table in tables.items()}
    of_diagram = digest([table.to_csv() for table in scored], names, synthetic)
    terms = [(digest(summary.settings["model_sha256"], n), term) for n, term in enumerate(curves)]
    return render(
        "verification.html",
        summary=summary,
        synthetic_model=synthetic_model,
        splits={k: v for k, v in summary.splits.items() if k != "all" or len(summary.splits) > 2},
        split_names=names,
        score_names=score_names,
        cause_names=cause_names,
        breakdowns={key: tables[f"by_{key}"].to_dict("records") for key in ("month", "hour")},
        diagram=picture(of_diagram, "performance_diagram", *scored, names, synthetic),
        curves=[(term, picture(key, "curve", term, synthetic_model)) for key, term in terms],
        days=int(own["scores"]["days"].iloc[0]),
        fewest_days=FEWEST_DAYS,
        parts=own["by_part"].to_dict("records") if "by_part" in own else [],
        of_probabilities={
            name: picture(
                digest(figure, own[table].to_csv(), synthetic), figure, own[table], synthetic
            )
            for name, (figure, table) in OF_PROBABILITIES.items()
            if table in own
        },
        maps=[(title, picture(key, "scene_map", scene, synthetic)) for title, key, scene in maps],
        outcome_colours=OUTCOME_COLOURS,
    )
