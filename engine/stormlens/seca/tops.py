"""`seca tops`: which properties of storms go with a detector's hits, misses and false alarms."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from stormlens.archive.folders import claim
from stormlens.archive.placement import stored_versions
from stormlens.archive.scenes import stored_scenes
from stormlens.archive.storage import PathLike
from stormlens.archive.store import Store
from stormlens.archive.window import Window
from stormlens.overshoot.model import Model
from stormlens.overshoot.recount import list_scenes
from stormlens.overshoot.trial import Trial, prepare_trial
from stormlens.report.pictures import SIDE, greys, jpeg_url
from stormlens.runtime.engine import start_engine
from stormlens.runtime.gathering import Portion, gather, portions_of
from stormlens.seca.crops import OUTLINE
from stormlens.seca.files import KIND
from stormlens.seca.objects import FindObjects
from stormlens.seca.publish import Analysis, publish, reporting
from stormlens.seca.study import Example, Question, Sought
from stormlens.seca.summary import Report
from stormlens.seca.tabulate import Concept, tabulate
from stormlens.settings import StudyTops, parse
from stormlens.verify.tables import storm_days

# A measure's wording, with a place for its range; and where its ranges meet.
PROPERTIES = {
    "min_temperature": ("top {} K", (205, 215, 225, 250)),
    "depth": ("anvil minus top {} K", (2, 6.5)),
    "area_km2": ("area {} km2", (20, 100, 500)),
    "elongation": ("elongation {}", (2,)),
    "solar_zenith": ("solar zenith {}", (30, 50, 65, 90)),
    "satellite_zenith": ("satellite zenith {}", (40, 55)),
    "brightness": ("brightness {}", (70, 100)),
    "cool_contrast": ("texture {}", (0.2, 0.4)),
}
HALF_SIDE, SHOWN_KELVIN = 18, 60


def seca_tops(
    store: PathLike,
    output: PathLike,
    labels: PathLike | None = None,
    model: Model | PathLike | None = None,
    **settings: Any,
) -> Analysis:
    """A row is a storm. The arguments are as for `ot_verify`. Settings: `settings.StudyTops`."""
    chosen = parse(StudyTops, settings)
    trial = prepare_trial(store, labels, model, chosen)
    places = [trial.judged.path, trial.truth.path]
    with reporting(output) as folder, start_engine(chosen, places) as engine:
        finder = FindObjects(trial.job, engine.device)
        portions = list(_portions(trial, chosen))
        claim(folder, KIND)
        objects = gather(engine, folder, "finding storms", portions, finder).table
        measures = [name for name in PROPERTIES if name in objects]
        assessed = (objects["predicted_label"] != "") & objects[measures].notna().all(axis=1)
        rows = objects[assessed].sort_values("time", kind="stable", ignore_index=True)
        rows["block"] = np.datetime_as_string(storm_days(rows["time"].to_numpy()))
        concepts, columns = list[Concept](), []
        for name in measures:
            wording, edges = PROPERTIES[name]
            columns.append(len(concepts) + np.searchsorted(edges, rows[name], "right"))
            ranges = [
                f"under {edges[0]}",
                *(f"{a} to {b}" for a, b in pairwise(edges)),
                f"from {edges[-1]}",
            ]
            concepts += [Concept(wording.format(words)) for words in ranges]
        found = pd.DataFrame(
            {"row": np.tile(rows.index, len(measures)), "column": np.concatenate(columns)}
        )
        question = Question(
            "Which properties go with hits, misses and false alarms?",
            "storm",
            rows,
            tabulate(len(rows), concepts, found, chosen),
            partial(_examples, trial.judged, rows),
            len(objects) - len(rows),
        )
        report = Report(
            synthetic=trial.judged.manifest.synthetic,
            subject=f"Storms found by {trial.recorded['method']} or seen as convection by radar, "
            "which is not the same as an overshooting top",
            settings={f"detector_{k}": v for k, v in trial.recorded.items()}
            | trial.truth.manifest.label_settings,
        )
        return publish(engine, folder, report, {"outcomes": question}, chosen)


def _portions(trial: Trial, settings: StudyTops) -> Iterator[Portion]:
    listed = list_scenes(trial.selected, trial.label, trial.truth.path, trial.key)
    labelled = listed["labelled"].to_numpy()
    fingerprints, factor = (
        listed["fingerprint"].to_numpy()[labelled],
        1 if trial.job.detector else 4,
    )
    return portions_of(trial.selected.only(labelled), fingerprints, settings, factor, trial.label)


def _examples(store: Store, rows: pd.DataFrame, sought: Sequence[Sought]) -> list[Example]:
    found = []
    for own in rows.iloc[[row for row, _ in sought]].to_dict("records"):
        index, time = store.index(own["sector"]), np.array([own["time"].value // 10**6])
        scene = stored_scenes(index.sector, *stored_versions(index, time))
        point = Window(own["row"], own["row"] + 1, own["column"], own["column"] + 1)
        square = Window(*np.add(point, HALF_SIDE * np.array([-1, 1, -1, 1])).tolist())
        kelvin, seen = np.full(square.shape, np.nan), point.grown(HALF_SIDE, scene.shape)
        kelvin[seen.within(square)] = scene.temperature(seen)[0]
        colours = greys(kelvin, np.nanmin(kelvin) + SHOWN_KELVIN, np.nanmin(kelvin))
        picture = Image.fromarray(colours).resize((SIDE, SIDE), Image.Resampling.NEAREST)
        ImageDraw.Draw(picture).ellipse(
            [SIDE * share for share in (0.38, 0.38, 0.62, 0.62)], None, OUTLINE, 2
        )
        caption = (
            f"{own['sector']} {own['time']:%Y-%m-%d %H:%M} UTC, {own['min_temperature']:.0f} K"
        )
        found.append(Example(caption, jpeg_url(picture)))
    return found
