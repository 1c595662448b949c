"""`ot compare`: detectors side by side on the same pixels, with paired differences."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stormlens.archive.folders import claim, folder_at, require_own_folder
from stormlens.archive.holding import holding
from stormlens.archive.scenes import StoredScenes
from stormlens.archive.schema import DETECTIONS, INFRARED
from stormlens.archive.storage import NOTES, PathLike, Storage
from stormlens.archive.store import Store, is_store, open_store
from stormlens.errors import StormlensError, UsageError, printable
from stormlens.kernels.jit import Array
from stormlens.overshoot.contest import Contest, Entry, Lineup
from stormlens.overshoot.count import CountScenes
from stormlens.overshoot.detect import stored_model
from stormlens.overshoot.method import OF_THE_DETECTOR, by_model, by_texture
from stormlens.overshoot.model import Model, load_model
from stormlens.overshoot.recount import list_scenes, recount
from stormlens.overshoot.trial import label_store, splits_of
from stormlens.readers.user_tables import csv_bytes
from stormlens.report.memory import KeptCounts, digest
from stormlens.report.page import render
from stormlens.runtime.engine import Engine, start_engine
from stormlens.runtime.progress import log
from stormlens.runtime.selection import select_stored
from stormlens.settings import INFRARED_WINDOW, Compare, parse
from stormlens.verify.details import day_sums
from stormlens.verify.intervals import FEWEST_DAYS, differences, intervals, resampled
from stormlens.verify.scores import COUNTS, skill_scores
from stormlens.verify.sums import Sums
from stormlens.version import __version__

KIND, PAGE, MOST_CONTENDERS = "comparison", "index.html", 12
PAPERS_RULES = {"mask_warm_labels": True, "max_zenith": 65.0, "threshold": 0.5, "part": "day"}
PUBLISHED = {
    "contender": "Mitchell et al. (2025)",
    "counted_on": "their own test scenes, as published",
    "scenes": 2_619,
    "hits": 30_755,
    "misses": 182_400,
    "false_alarms": 32_424,
    "correct_rejections": 10_481_845,
}


@dataclass(frozen=True)
class Comparison:
    tables: dict[str, pd.DataFrame]
    """overall, scores and differences."""
    page: Path
    counted: int
    """Scenes whose pixels this run read."""

    def __str__(self) -> str:
        shown = self.tables["overall"][["contender", "csi", "pod", "far", "counted_on"]]
        lines = shown.to_string(index=False, float_format="{:.3f}".format).splitlines()
        return "\n".join(map(printable, lines))


class Contender(NamedTuple):
    name: str
    store: Store
    """Its detections, or the archive that it runs on."""
    job: CountScenes
    model: Model | None
    recorded: dict[str, Any]


class _Round(NamedTuple):
    overall: list[dict[str, Any]]
    scores: dict[str, pd.DataFrame]
    """By contender: of all days, and then of each resample."""
    unseen: bool
    counted: int


def ot_compare(
    contenders: PathLike | Iterable[PathLike],
    output: PathLike,
    labels: PathLike | None = None,
    paper: PathLike | None = None,
    **settings: Any,
) -> Comparison:
    """Write tables and index.html to `output`. Settings: `settings.Compare`.

    A contender is a detections store; or a model file or "infrared-window", which run on the
    archive `labels`. `paper` is a model to score by the paper's rules, beside its published counts.
    """
    chosen, place = parse(Compare, settings), folder_at(output)
    given = [contenders] if isinstance(contenders, str | os.PathLike) else contenders
    named = named_contenders([os.fspath(own) for own in given], bool(paper))
    require_own_folder(place, KIND)
    entered = [_enter(name, source, labels, chosen) for name, source in named.items()]
    _warn_of_idle_settings(entered, chosen)
    as_paper = chosen.model_copy(update=PAPERS_RULES)
    ours = (
        [_enter(f"{PurePath(paper).name}, by the paper's rules", paper, labels, as_paper)]
        if paper
        else []
    )
    truth = [label_store(own.store, labels) for own in (*entered, *ours)][0]  # noqa: RUF015 (checks each)
    places = [truth.path, *(own.store.path for own in entered)]
    with holding(place) as folder, start_engine(chosen, places) as engine:
        claim(folder, KIND)
        rounds = [_play(engine, folder, truth, entered, chosen, "shared pixels")]
        rounds += [_play(engine, folder, truth, [own], as_paper, "its own pixels") for own in ours]
        tables = _tables(rounds, [PUBLISHED] * len(ours))
        synthetic = truth.manifest.synthetic
        page = render(
            "comparison.html",
            **{name: table.to_dict("records") for name, table in tables.items()},
            score_names=Sums(chosen.windows, chosen.tolerances).score_names,
            synthetic=synthetic,
            unseen=all(own.unseen for own in rounds),
            fewest_days=FEWEST_DAYS,
            has_paper=bool(ours),
            settings={
                **{
                    f"{own.name}: {k}": v
                    for own in (*entered, *ours)
                    for k, v in own.recorded.items()
                },
                **truth.manifest.label_settings,
                **chosen.model_dump(
                    mode="json", include={"start", "end", "every", "bbox", "mask_warm_labels"}
                ),
                "stormlens": __version__,
            },
        )
        files = {f"{name}.csv": _csv(table, synthetic) for name, table in tables.items()}
        folder.put({PAGE: page.encode(), **files})
    if not all(own.unseen for own in rounds):
        log.warning("No assessed day is new to every model, so these scores flatter them.")
    log.info("comparison%s in %s", " of synthetic scenes" * synthetic, place.place(PAGE))
    return Comparison(tables, Path(place.place(PAGE)), sum(own.counted for own in rounds))


def named_contenders(sources: list[str], has_paper: bool) -> dict[str, str]:
    if not 2 - has_paper <= len(set(sources)) == len(sources) <= MOST_CONTENDERS:
        raise UsageError(f"Give 2 to {MOST_CONTENDERS} contenders, each once.")
    short = {PurePath(source).name: source for source in sources}
    return short if len(short) == len(sources) else {source: source for source in sources}


def _warn_of_idle_settings(entered: list[Contender], settings: Compare) -> None:
    for name in sorted(settings.model_fields_set & OF_THE_DETECTOR):
        suited = [own for own in entered if bool(own.model) != name.startswith("tropopause")]
        finished = ", ".join(own.name for own in suited if not own.job.detector)
        if finished or not suited:
            reason = f"the finished detections of {finished}" if finished else "these contenders"
            log.warning("%s has no effect on %s.", name, reason)


def _enter(name: str, source: PathLike, labels: PathLike | None, settings: Compare) -> Contender:
    if source != INFRARED_WINDOW and is_store(source):
        store = open_store(source, "detections")
        return Contender(
            name, store, CountScenes(settings), stored_model(store), store.manifest.settings
        )
    method = (
        by_texture(settings)
        if source == INFRARED_WINDOW
        else by_model(load_model(source), settings)
    )
    if labels is None:
        raise UsageError(f"{name} needs scenes to run on. Name a labelled archive with --labels.")
    store = open_store(labels, "archive")
    method.warn_if_untried(store.manifest.synthetic)
    return Contender(
        name, store, CountScenes(settings, method.detector), method.model, method.recorded
    )


def _play(
    engine: Engine,
    folder: Storage,
    truth: Store,
    entered: Sequence[Contender],
    settings: Compare,
    on: str,
) -> _Round:
    """Days that any of the models has seen are not read, unless there are no others."""
    line_up, synthetic = (
        partial(Lineup.of, truth, [own.store for own in entered]),
        truth.manifest.synthetic,
    )

    def is_shared(scenes: StoredScenes) -> Array:
        lineup, layers = line_up(scenes), INFRARED.bit | DETECTIONS.bit
        return np.all(
            [lineup.labelled, *(own.rows["layers"] & layers for own in lineup.entries)], axis=0
        )

    def is_unseen(scenes: StoredScenes) -> Array:
        splits = [splits_of(scenes.rows["time"], own.model, synthetic) for own in entered]
        return np.asarray(np.all(np.equal(splits, "unseen"), axis=0))

    everything = settings.model_copy(update={"every": None})
    shared = select_stored(entered[0].store, everything).where(is_shared).thinned(settings, truth)
    if not len(shared):
        raise StormlensError(
            f"No scene is both labelled in {truth.path} and held by every contender."
        )
    unseen = shared.where(is_unseen)
    selected = unseen if len(unseen) else shared
    sums = [Sums(settings.windows, settings.tolerances, bool(own.model)) for own in entered]
    job = Contest(settings, tuple(map(Entry, (own.job for own in entered), sums)))
    deciding = [
        (own.recorded, own.job.detector and own.job.detector.other_inputs) for own in entered
    ]
    key = digest(deciding, settings.bbox, settings.mask_warm_labels)
    listed = list_scenes(selected, line_up, truth.path, key)
    kept = KeptCounts(folder, job.fields, f"{NOTES}/counts on {on}")
    scenes, anew, _ = recount(engine, job, selected, line_up, listed, kept)
    overall, scores = [], {}
    for number, (contender, entry) in enumerate(zip(entered, job.entries, strict=True)):
        own = scenes.rename(columns={f"{number}.{name}": name for name in entry.fields})
        by_day = day_sums(own, entry.sums)
        if not len(by_day):
            raise StormlensError(
                f"No pixel was assessed by radar and by {' and '.join(e.name for e in entered)}."
            )
        scores[contender.name] = resampled(by_day, entry.sums.scores)
        about = {
            "contender": contender.name,
            "counted_on": on,
            "days": len(by_day),
            "scenes": len(own),
        }
        overall.append(about | {name: int(own[name].sum()) for name in COUNTS})
    return _Round(overall, scores, bool(len(unseen)), anew)


def _tables(rounds: list[_Round], published: list[dict[str, Any]]) -> dict[str, pd.DataFrame]:
    overall = pd.DataFrame([*(row for own in rounds for row in own.overall), *published])
    scores = {name: intervals(own) for played in rounds for name, own in played.scores.items()}
    apart = {
        (later, earlier): differences(rounds[0].scores[later], rounds[0].scores[earlier])
        for earlier, later in combinations(rounds[0].scores, 2)
    }
    tables = {
        "overall": overall.astype({"days": "Int64", "not_assessed": "Int64"}).assign(
            **skill_scores(overall)
        ),
        "scores": pd.concat(scores, names=["contender"]).reset_index(0),
        "differences": pd.concat(apart, names=["contender", "minus"]).reset_index([0, 1])
        if apart
        else pd.DataFrame(
            columns=["contender", "minus", "score", "difference", "low", "high", "p_value"]
        ),
    }
    return {name: table.reset_index(drop=True) for name, table in tables.items()}


def _csv(table: pd.DataFrame, synthetic: bool) -> bytes:
    if synthetic:
        table = table.assign(synthetic=table["contender"] != PUBLISHED["contender"])
    return csv_bytes(
        list(table.columns), table.astype(object).where(table.notna(), None).to_numpy().tolist()
    )
