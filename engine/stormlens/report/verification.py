"""The page of `ot verify`."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd

from stormlens.report.memory import KeptPictures, digest
from stormlens.report.page import kept_figure, render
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
    picture, names = partial(kept_figure, kept), split_names(summary)
    synthetic, synthetic_model = summary.synthetic, "model_trained_on" in summary.settings
    scored = tables["overall"], tables["by_day"]
    own = {name: table[table["split"] == summary.split] for name, table in tables.items()}
    of_diagram = digest([table.to_csv() for table in scored], names, synthetic)
    terms = [
        (digest(summary.settings["model_sha256"], number), term)
        for number, term in enumerate(curves)
        if summary.settings.get("part", "both") in ("both", term.part)
    ]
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
