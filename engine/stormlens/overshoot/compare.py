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
from stormlens.archive.store import Store
from stormlens.errors import StormlensError, printable
from stormlens.kernels.jit import Array
from stormlens.overshoot.contenders import Contender, enter, named_contenders, warn_of_idle_settings
from stormlens.overshoot.contest import Contest, Entry, Lineup
from stormlens.overshoot.recount import list_scenes, recount
from stormlens.overshoot.trial import RECORDED, label_store, splits_of
from stormlens.readers.user_tables import frame_csv_bytes
from stormlens.report.memory import KeptCounts, digest
from stormlens.report.page import render
from stormlens.runtime.engine import Engine, start_engine
from stormlens.runtime.progress import log
from stormlens.runtime.selection import select_stored
from stormlens.settings import Compare, parse
from stormlens.verify.details import day_sums
from stormlens.verify.intervals import FEWEST_DAYS, differences, intervals, resampled
from stormlens.verify.scores import COUNTS, skill_scores
from stormlens.verify.sums import Sums
from stormlens.version import __version__

KIND, PAGE = "comparison", "index.html"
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
    entered = [enter(name, source, labels, chosen) for name, source in named.items()]
    warn_of_idle_settings(entered, chosen)
    as_paper = chosen.model_copy(update=PAPERS_RULES)
    ours = []
    if paper:
        ours.append(enter(f"{PurePath(paper).name}, by the paper's rules", paper, labels, as_paper))
    everyone = [*entered, *ours]
    truth, *_ = (label_store(own.store, labels) for own in everyone)
    recorded = {f"{own.name}: {k}": v for own in everyone for k, v in own.recorded.items()}
    recorded |= truth.manifest.label_settings | chosen.model_dump(mode="json", include=RECORDED)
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
            settings=recorded | {"stormlens": __version__},
        )
        files = {f"{name}.csv": _csv(table, synthetic) for name, table in tables.items()}
        folder.put({PAGE: page.encode(), **files})
    if not all(own.unseen for own in rounds):
        log.warning("No assessed day is new to every model, so these scores flatter them.")
    log.info("comparison%s in %s", " of synthetic scenes" * synthetic, place.place(PAGE))
    return Comparison(tables, Path(place.place(PAGE)), sum(own.counted for own in rounds))


def _play(
    engine: Engine,
    folder: Storage,
    truth: Store,
    entered: Sequence[Contender],
    settings: Compare,
    on: str,
) -> _Round:
    """Days that any of the models has seen are not read, unless there are no others."""
    line_up = partial(Lineup.of, truth, [own.store for own in entered])
    synthetic = truth.manifest.synthetic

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
    return frame_csv_bytes(table)
