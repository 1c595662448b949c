"""The verification report."""

from collections.abc import Mapping, Sequence

import jinja2
import pandas as pd

from stormlens.report import figures
from stormlens.verify.scores import SCORE_NAMES
from stormlens.verify.summary import Summary

SPLIT_NAMES = {
    "unseen": "Unseen days",
    "validation": "Validation days",
    "training": "Training days",
    "all": "All days",
}


def split_names(summary: Summary) -> dict[str, str]:
    """To a method that is not trained, every day is unseen."""
    return SPLIT_NAMES if "model_sha256" in summary.settings else {"unseen": SPLIT_NAMES["all"]}


def _score_text(value: float | None, name: str = "") -> str:
    """Accuracies differ only in their later digits."""
    return "n/a" if pd.isna(value) else f"{value:z.{5 if name.startswith('accuracy') else 3}f}"


def verification_page(
    summary: Summary,
    tables: Mapping[str, pd.DataFrame],
    curves: Sequence[figures.Curve],
    maps: Sequence[figures.SceneMap],
    cause_names: Mapping[str, str],
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("stormlens.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["count"] = "{:,}".format
    environment.filters["score"] = _score_text
    names = split_names(summary)
    synthetic, synthetic_model = summary.synthetic, "model_trained_on" in summary.settings
    return environment.get_template("verification.html").render(
        summary=summary,
        synthetic_model=synthetic_model,
        splits={k: v for k, v in summary.splits.items() if k != "all" or len(summary.splits) > 2},
        split_names=names,
        score_names=SCORE_NAMES,
        cause_names=cause_names,
        breakdowns={key: tables[f"by_{key}"].to_dict("records") for key in ("month", "hour")},
        diagram=figures.performance_diagram(tables["overall"], tables["by_day"], names, synthetic),
        curves=[(" and ".join(c.features), figures.curve(c, synthetic_model)) for c in curves],
        maps=[(scene.title, figures.scene_map(scene, synthetic)) for scene in maps],
        outcome_colours=figures.OUTCOME_COLOURS,
    )
