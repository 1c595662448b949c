"""`seca nowcast`: which discovered concepts go with heavy-rain forecasts, and with false alarms."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stormlens.archive.folders import claim, claim_of, folder_at
from stormlens.archive.saliency import Maps
from stormlens.archive.schema import time_text
from stormlens.archive.storage import PathLike, Storage
from stormlens.archive.store import Store
from stormlens.concepts import names
from stormlens.concepts.cases import draw_systems
from stormlens.concepts.parts import CONCEPTS, Part, stored_parts, times_of
from stormlens.concepts.stages import key_of
from stormlens.concepts.subject import discovered_network, discovered_view, view_for
from stormlens.concepts.summary import Discovery, read_summary
from stormlens.concepts.systems import EDGES, cell_boxes
from stormlens.errors import StormlensError, UsageError
from stormlens.nowcast.compute import torch_threads
from stormlens.nowcast.sequences import Sequences, View, find_sequences
from stormlens.runtime import selection
from stormlens.runtime.engine import Engine, start_engine
from stormlens.runtime.gathering import Portion, gather
from stormlens.seca.files import KIND
from stormlens.seca.outcomes import Outcomes
from stormlens.seca.publish import Analysis, publish, reporting
from stormlens.seca.salience import Salience, measure_boxes
from stormlens.seca.study import Example, Question, Sought, require_saliency
from stormlens.seca.summary import Report
from stormlens.seca.tabulate import Concept, tabulate
from stormlens.seca.terms import cleaned
from stormlens.settings import Select, StudyNowcast, parse

KEPT = ["time", "segment", "row", "column", "latitude", "longitude", "area_km2", "peak_rate"]
COLUMNS = [
    *KEPT,
    "east_km_h",
    "north_km_h",
    *EDGES,
    "cell_pixels",
    "outline",
    "concept",
    "concepts",
]
PIXELS_A_TASK = 1 << 20


def seca_nowcast(
    discovery: PathLike,
    output: PathLike,
    applied: PathLike | None = None,
    archive: PathLike | None = None,
    saliency: PathLike | None = None,
    **settings: Any,
) -> Analysis:
    """A row is a rain system, and its concepts are its boxes. Settings: `settings.StudyNowcast`."""
    chosen, source = parse(StudyNowcast, settings), folder_at(discovery)
    require_saliency(chosen, saliency)
    found, maps = read_summary(source), Maps.at(saliency) if saliency else None
    store = found.open_archive(source, archive)
    view, thresholds = _view(store, found, applied, chosen), found.network.thresholds
    if (heavy := chosen.heavy or thresholds[-1]) not in thresholds:
        listed = ", ".join(f"{threshold:g}" for threshold in thresholds)
        raise UsageError(f"heavy must be one of the network's thresholds: {listed}.")
    if maps and [maps.manifest.settings.get(k) for k in ("network_key", "view")] != [
        found.network_key,
        view.key,
    ]:
        raise UsageError(
            f"{maps.storage.root} is of another network or box. Make it with this discovery."
        )
    concepts, synonyms = _concepts(source, found)
    with (
        torch_threads(None),
        reporting(output) as folder,
        start_engine(chosen, [store.path]) as engine,
    ):
        network = discovered_network(source, found, chosen.network, engine.device)
        job = Outcomes(network, thresholds.index(heavy))
        parts = stored_parts(folder_at(applied or discovery))
        if not (portions := list(_portions(parts, found, store, view, job, chosen))):
            chosen_ones = selection.describe(chosen) + " that every leaves" * bool(chosen.every)
            raise StormlensError(
                f"{folder_at(applied or discovery).root} has no system in the scenes of "
                f"{store.path}{chosen_ones}."
            )
        claim(folder, KIND)
        systems = gather(engine, folder, "forecasting", portions, job).table
        if chosen.bbox:
            inside = selection.contains(
                chosen.bbox, systems["latitude"].to_numpy(), systems["longitude"].to_numpy()
            )
            systems = systems[inside].reset_index(drop=True)
        systems["block"] = list(map(time_text, found.split.starts(times_of(systems))))
        salience = _measure(engine, maps, systems, view) if maps else None
        ask = partial(_question, engine, store, concepts, salience, chosen)
        said, came = systems["forecast"] > 0, systems["observed"] > 0
        in_sight = 2 * systems["seen"] >= systems["pixels"]
        questions = {
            "heavy_rain": ask(
                f"Which concepts go with a forecast of {heavy:g} mm/h or more?",
                systems.assign(predicted_label=np.where(said, "heavy", "not heavy")),
                in_sight,
            ),
            "false_alarms": ask(
                "Of those forecasts, which concepts go with the false alarms?",
                systems.assign(predicted_label=np.where(came, "hit", "false alarm"))[said],
                (in_sight & (came | (systems["unverified"] == 0)))[said],
            ),
        }
        report = Report(
            synthetic=store.manifest.synthetic,
            subject=f"Rain systems and their discovered concepts, against the forecasts of "
            f"{network.spec.factory or 'the U-Net'} {network.spec.lead:g} minutes ahead",
            settings={
                "heavy": heavy,
                "network_key": found.network_key,
                "concepts": found.models.probes,
            },
            synonyms=synonyms,
        )
        return publish(engine, folder, report, questions, chosen)


def _view(store: Store, found: Discovery, applied: PathLike | None, settings: StudyNowcast) -> View:
    """That in which the systems were found."""
    if not applied:
        return discovered_view(store, Select(), found)
    folder = folder_at(applied)
    if (recorded := claim_of(folder)).get("concepts") != found.models.probes:
        raise UsageError(f"{folder.root} is not an output of `concepts apply` with this discovery.")
    for box in (Select(), settings):
        if (view := view_for(store, box, found.network)).key == recorded["grid"]:
            return view
    raise UsageError(
        f"{folder.root} is of another grid. Give the archive and the bbox that it had."
    )


def _concepts(source: Storage, found: Discovery) -> tuple[list[str], dict[str, str]]:
    """Each one's name, and synonyms by which its number still finds it."""
    named = names.names_of(source, len(found.concepts), found.models.probes)
    terms = {f"concept {own.number}": cleaned(named.get(own.number, "")) for own in found.concepts}
    synonyms = {number: name for number, name in terms.items() if name}
    return [name or number for number, name in terms.items()], synonyms


def _portions(
    parts: list[Part],
    found: Discovery,
    store: Store,
    view: View,
    job: Outcomes,
    settings: StudyNowcast,
) -> Iterator[Portion]:
    wanted, spec = selection.select_stored(store, settings).column("time"), found.network
    tables = [(part, part.find(CONCEPTS, ["time"]) or (part.table(CONCEPTS), "")) for part in parts]
    every = np.unique(np.concatenate([wanted[:0], *(times_of(table) for _, (table, _) in tables)]))
    every = every[np.isin(every, wanted)]
    inputs, verified = (
        find_sequences(store, every, view, spec, target) for target in (False, True)
    )
    for part, (table, key) in tables:
        if not key.startswith(found.models.probes):
            raise StormlensError(
                f"{part.storage.root} is unfinished. Run the command that wrote it again."
            )
        if len(own := inputs.at(times_of(table))):
            checked = verified.at(own.times)
            key = key_of(key, own.digest(), checked.digest(), job.level, spec)
            yield Portion(part.name, key, len(own), partial(_tasks, part, own, checked))


def _tasks(
    part: Part, inputs: Sequences, verified: Sequences
) -> Iterator[tuple[pd.DataFrame, Sequences, Sequences]]:
    systems, (height, width) = part.table(CONCEPTS, COLUMNS), inputs.view.shape
    for own in inputs.split(max(PIXELS_A_TASK // (height * width), 1)):
        yield systems[np.isin(times_of(systems), own.times)], own, verified.at(own.times)


def _measure(engine: Engine, maps: Maps, systems: pd.DataFrame, view: View) -> Salience:
    """Gives the systems their values; NaN where their time has no map."""
    mapped = maps.mapped()
    places = pd.Index(mapped["time"]).get_indexer(pd.Index(list(map(time_text, times_of(systems)))))
    own = systems[places >= 0]
    if not len(own):
        raise UsageError(f"{maps.storage.root} has no map at the time of any of these systems.")
    pixels = cell_boxes(own, view) * (own[["cell_pixels"]].to_numpy() / view.factor)
    edges = (pixels / np.tile(view.shape, 2)).clip(0, 1)[:, [1, 0, 3, 2]]
    salience = measure_boxes(engine, maps, mapped.iloc[places[places >= 0]], edges)
    systems["value"] = pd.Series(salience.means, own.index)
    return salience


def _question(
    engine: Engine,
    store: Store,
    names: list[str],
    salience: Salience | None,
    settings: StudyNowcast,
    title: str,
    systems: pd.DataFrame,
    assessed: "pd.Series[bool]",
) -> Question:
    own = systems[assessed & systems["value"].notna() if salience else assessed].reset_index(
        drop=True
    )
    distinct = list(dict.fromkeys(names))  # concepts that were given one name are one
    numbers = pd.concat([own["concept"], own["concepts"].explode().dropna()]).astype(int)
    columns = np.array([distinct.index(name) for name in names])[numbers - 1]
    found = pd.DataFrame({"row": numbers.index, "column": columns}).drop_duplicates()
    if salience:
        found["value"] = own["value"].to_numpy()[found["row"]]
    table = tabulate(len(own), list(map(Concept, distinct)), found, settings)

    def examples(sought: Sequence[Sought]) -> list[Example]:
        pictures = draw_systems(engine, store, own.iloc[[row for row, _ in sought]])
        return [
            Example(f"{p.time[:16].replace('T', ' ')} UTC, segment {p.segment}", p.url)
            for p in pictures
        ]

    rows = own[[*KEPT, "predicted_label", "block"]]
    return Question(title, "system", rows, table, examples, len(systems) - len(own), salience)
