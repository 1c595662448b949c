"""`ot verify`: score detections against radar, with the model's own days apart."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stormlens.archive.schema import CONVECTION
from stormlens.archive.storage import PathLike, local_path, replace_files
from stormlens.archive.store import Store, is_store, open_store
from stormlens.errors import StormlensError, UsageError
from stormlens.kernels.jit import Array
from stormlens.overshoot.count import count_scenes
from stormlens.overshoot.detect import stored_model
from stormlens.overshoot.examples import example_maps
from stormlens.overshoot.labels import with_labels
from stormlens.overshoot.model import Model
from stormlens.overshoot.view import CAUSES, explain_unassessed
from stormlens.report.figures import Curve
from stormlens.report.page import split_names, verification_page
from stormlens.runtime.engine import start_engine
from stormlens.runtime.progress import log
from stormlens.runtime.selection import select_stored
from stormlens.settings import Verify, parse
from stormlens.verify.scores import COUNTS
from stormlens.verify.summary import Summary, summarise
from stormlens.verify.tables import TABLES, score_tables, storm_days

SUMMARY_FILE, PAGE_FILE = "summary.json", "index.html"
RECORDED = {"start", "end", "every", "bbox", "mask_warm_labels"}


@dataclass(frozen=True)
class Verification:
    summary: Summary
    tables: dict[str, pd.DataFrame]
    """overall, by_scene, by_day, by_month and by_hour."""
    page: Path


def ot_verify(
    store: PathLike, output: PathLike, labels: PathLike | None = None, **settings: Any
) -> Verification:
    """Write tables, summary.json and index.html to `output`. Settings: `settings.Verify`.

    Labels come from `labels`, else from the store itself, else from the archive it was made from.
    """
    chosen, folder = parse(Verify, settings), local_path(output)
    detections = open_store(store, "detections")
    truth = _label_store(detections, labels)
    _require_replaceable(folder)
    model = stored_model(detections)
    slabs = [with_labels(scenes, truth) for scenes in select_stored(detections, chosen)]
    if not any(scenes.labelled.any() for scenes in slabs):
        raise StormlensError(
            f"{truth.path} has no label for any of these scenes. Add labels with "
            "`stormlens ingest mrms`, or name a labelled archive with --labels."
        )
    with start_engine(chosen) as engine:
        scenes, causes = count_scenes(engine, slabs, chosen)
        scenes["split"] = _splits(scenes["time"].to_numpy(), model, detections.manifest.synthetic)
        tables = score_tables(scenes)
        recorded = {
            f"verify_{k}": v for k, v in chosen.model_dump(mode="json", include=RECORDED).items()
        }
        recorded = detections.manifest.settings | truth.manifest.label_settings | recorded
        summary = summarise(tables, causes, detections.manifest.synthetic, recorded)
        maps = example_maps(engine, slabs, scenes[scenes["split"] == summary.split], chosen)
    curves = [Curve(t.features, t.cuts, np.array(t.scores)) for t in model.terms] if model else []
    _write(folder, summary, tables, verification_page(summary, tables, curves, maps, CAUSES))
    _log(summary, folder)
    return Verification(summary, tables, folder / PAGE_FILE)


def _label_store(detections: Store, labels: PathLike | None) -> Store:
    source = detections.manifest.source
    if labels is None and source and not detections.count(CONVECTION):
        archive = Path(os.path.normpath(detections.path / source))
        if not is_store(archive):
            raise StormlensError(
                f"{detections.path} has no labels, and its archive is no longer at {archive}. Name "
                "a labelled archive with --labels, or add labels with `stormlens ingest mrms`."
            )
        labels = archive
    truth = open_store(labels, "archive", "detections") if labels else detections
    if truth.manifest.synthetic != detections.manifest.synthetic:
        raise UsageError(f"Of {detections.path} and {truth.path}, only one is synthetic.")
    return truth


def _splits(times: Array, model: Model | None, synthetic: bool) -> Array:
    splits = np.full(len(times), "unseen", object)
    if model and model.training and model.synthetic == synthetic:
        seen = {
            "validation": model.training.validation_days,
            "training": model.training.training_days,
        }
        for name, days in seen.items():
            splits[np.isin(storm_days(times), np.array(days, "datetime64[D]"))] = name
    return splits


def _require_replaceable(folder: Path) -> None:
    """An earlier report may be replaced, but no one else's files of the same names."""
    if folder.is_file() or is_store(folder):
        raise UsageError(f"{folder} is a file or a store, and a report needs a folder of its own.")
    names = (SUMMARY_FILE, PAGE_FILE, *(f"{name}.csv" for name in TABLES))
    taken = [name for name in names if (folder / name).exists()]
    if taken and (
        taken[0] != SUMMARY_FILE or b'"stormlens"' not in (folder / taken[0]).read_bytes()
    ):
        raise UsageError(
            f"{folder / taken[0]} is not from an earlier report. Choose another output."
        )


def _write(folder: Path, summary: Summary, tables: dict[str, pd.DataFrame], page: str) -> None:
    files = {SUMMARY_FILE: summary.model_dump_json(indent=1) + "\n", PAGE_FILE: page}
    for name, table in tables.items():
        marked = table.assign(synthetic=True) if summary.synthetic else table
        files[f"{name}.csv"] = marked.to_csv(index=False, date_format="%Y-%m-%dT%H:%M:%S.%fZ")
    replace_files({folder / name: text.encode() for name, text in files.items()})


def _log(summary: Summary, folder: Path) -> None:
    values = {name: getattr(summary, name) for name in ("csi", "pod", "far")}
    scores = ", ".join(f"{n.upper()} {v:.3f}" for n, v in values.items() if v is not None)
    scores = scores or ("no storm said or seen" if summary.accuracy else "no pixel was assessed")
    days = split_names(summary)[summary.split].lower() + " (synthetic)" * summary.synthetic
    log.info("%s: %s; report in %s", days, scores, folder / PAGE_FILE)
    if summary.split != "unseen":
        log.warning("No assessed day is new to the model, so these scores flatter it.")
    pixels = sum(getattr(summary.splits["all"], name) for name in COUNTS)
    if warning := explain_unassessed(pixels, summary.not_assessed_because):
        log.warning("%s", warning)
