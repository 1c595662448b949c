"""`ot verify`: score detections against radar, with the model's own days apart."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from stormlens.archive.disk import Disk
from stormlens.archive.holding import holding
from stormlens.archive.storage import PathLike, Storage, local_path
from stormlens.archive.store import is_store
from stormlens.errors import UsageError
from stormlens.kernels.histogram import blank_histogram
from stormlens.overshoot.count import CountScenes, causes_of
from stormlens.overshoot.curves import curves_of
from stormlens.overshoot.examples import example_maps
from stormlens.overshoot.model import Model
from stormlens.overshoot.recount import list_scenes, recount
from stormlens.overshoot.score import ScoreScenes
from stormlens.overshoot.trial import RECORDED, Trial, prepare_trial, splits_of
from stormlens.overshoot.view import CAUSES, explain_unassessed
from stormlens.report.memory import KeptCounts, KeptHistograms, KeptPictures
from stormlens.report.verification import split_names, verification_page
from stormlens.runtime.engine import start_engine
from stormlens.runtime.progress import log
from stormlens.settings import Verify, parse
from stormlens.verify.curves import THRESHOLDS
from stormlens.verify.details import DETAILS, detail_tables
from stormlens.verify.scores import COUNTS
from stormlens.verify.summary import Summary, summarise
from stormlens.verify.sums import Sums
from stormlens.verify.tables import TABLES, csv_files, day_numbers, score_tables

SUMMARY_FILE, PAGE_FILE = "summary.json", "index.html"


@dataclass(frozen=True)
class Verification:
    summary: Summary
    tables: dict[str, pd.DataFrame]
    """By the names of their files."""
    page: Path
    counted: int
    """Scenes whose pixels this run read. The counts of the others were kept in the folder."""
    counted_pixels: int


def ot_verify(
    store: PathLike,
    output: PathLike,
    labels: PathLike | None = None,
    model: Model | PathLike | None = None,
    **settings: Any,
) -> Verification:
    """Write tables, summary.json and index.html to `output`. Settings: `settings.Verify`.

    `store` holds detections, or is an archive to detect in, with `model` or without one.
    Labels come from `labels`, else from the store itself, else from the archive it was made from.
    """
    chosen, folder = parse(Verify, settings), local_path(output)
    require_replaceable(folder)
    trial = prepare_trial(store, labels, model, chosen)
    judged, truth, used = trial.judged, trial.truth, trial.model
    synthetic = judged.manifest.synthetic
    job, sums = _job_of(trial, chosen)
    own = {f"verify_{k}": v for k, v in chosen.model_dump(mode="json", include=RECORDED).items()}
    with (
        holding(Disk(str(folder))) as files,
        start_engine(chosen, [judged.path, truth.path]) as engine,
    ):
        listed = list_scenes(trial.selected, trial.label, truth.path, trial.key)
        kept = KeptCounts(files, job.fields)
        by_day = (
            KeptHistograms(files, blank_histogram(THRESHOLDS)) if sums.of_probabilities else None
        )
        counts = recount(engine, job, trial.selected, trial.label, listed, kept, by_day)
        scenes, pictures = counts.scenes, KeptPictures(files)
        scenes["split"] = splits_of(scenes["time"].to_numpy(), used, synthetic)
        histograms = {
            str(split): by_day.of(day_numbers(times.to_numpy()))
            for split, times in scenes.groupby("split")["time"]
            if by_day
        }
        tables = score_tables(scenes) | detail_tables(scenes, sums, histograms)
        recorded = trial.recorded | truth.manifest.label_settings | own
        summary = summarise(tables, causes_of(scenes, chosen), synthetic, recorded, histograms)
        headline = scenes[scenes["split"] == summary.split]
        maps = example_maps(engine, job, judged, truth, headline, pictures)
        curves = curves_of(used) if used else []
        page = verification_page(summary, tables, sums.score_names, curves, maps, CAUSES, pictures)
        _write(files, summary, tables, page)
        pictures.save()
    _log(summary, folder)
    return Verification(summary, tables, folder / PAGE_FILE, counts.anew, counts.pixels_anew)


def _job_of(trial: Trial, settings: Verify) -> tuple[CountScenes, Sums]:
    if not settings.detail:
        return trial.job, Sums()
    sums = Sums(settings.windows, settings.tolerances, bool(trial.model))
    has_parts = "night_threshold" in trial.recorded
    return ScoreScenes(settings, trial.job.detector, sums=sums, has_parts=has_parts), sums


def require_replaceable(folder: Path) -> None:
    """An earlier report may be replaced, but no one else's files of the same names."""
    if folder.is_file() or is_store(folder):
        raise UsageError(f"{folder} is a file or a store, and a report needs a folder of its own.")
    names = (SUMMARY_FILE, PAGE_FILE, *(f"{name}.csv" for name in (*TABLES, *DETAILS)))
    taken = [name for name in names if (folder / name).exists()]
    if taken and (
        taken[0] != SUMMARY_FILE or b'"stormlens"' not in (folder / taken[0]).read_bytes()
    ):
        raise UsageError(
            f"{folder / taken[0]} is not from an earlier report. Choose another output."
        )


def _write(folder: Storage, summary: Summary, tables: dict[str, pd.DataFrame], page: str) -> None:
    files = {SUMMARY_FILE: summary.model_dump_json(indent=1) + "\n", PAGE_FILE: page}
    files |= csv_files(tables, summary.synthetic)
    folder.delete(f"{name}.csv" for name in DETAILS if name not in tables)
    folder.put({name: text.encode() for name, text in files.items()})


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
