"""`concepts survey`: a blind odd-one-out questionnaire on the concepts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stormlens.archive.folders import claim, folder_at, require_own_folder
from stormlens.archive.holding import holding
from stormlens.archive.storage import PathLike, Storage
from stormlens.archive.store import Store
from stormlens.concepts.answers import (
    CHOICES,
    KEY,
    Key,
    Question,
    Surveyed,
    read_key,
    score_answers,
)
from stormlens.concepts.cases import draw_systems, of_different_events
from stormlens.concepts.clustering import MEMBER, clusterer_of
from stormlens.concepts.labelled import labelled_systems
from stormlens.concepts.labels import read_labels
from stormlens.concepts.parts import stored_parts, times_of
from stormlens.concepts.sample import Sample
from stormlens.concepts.stages import Stage, key_of
from stormlens.concepts.summary import Discovery, read_summary
from stormlens.errors import StormlensError, UsageError
from stormlens.kernels.jit import Array
from stormlens.nowcast.spec import MINUTE_MS
from stormlens.readers.sources import Sources
from stormlens.readers.user_tables import csv_bytes
from stormlens.report import rain
from stormlens.report.page import render
from stormlens.runtime.engine import Engine, start_engine
from stormlens.runtime.progress import log
from stormlens.settings import Compute, Survey, parse

KIND, PAGE, FORM = "survey", "questionnaire.html", "blank-answers.csv"
Asked = tuple[Question, pd.DataFrame]


def concepts_survey(
    discovery: PathLike,
    output: PathLike,
    labels: PathLike | None = None,
    answers: Sources | None = None,
    archive: PathLike | None = None,
    **settings: Any,
) -> Surveyed:
    """Write a questionnaire, or score the `answers` to it. Settings: `settings.Survey`."""
    chosen, source, place = parse(Survey, settings), folder_at(discovery), folder_at(output)
    require_own_folder(place, KIND)
    if answers:
        key = read_key(place)
        with holding(place) as folder:
            return score_answers(folder, key, answers)
    found = read_summary(source)
    store = found.open_archive(source, archive)
    with start_engine(Compute()) as engine:
        asked = _ask(engine, source, found, store, labels, chosen)
        questions = [question for question, _ in asked]
        key = Key(survey=f"survey-{key_of(found.models, questions)[:8]}", questions=questions)
        if place.has(KEY) and read_key(place) != key:
            raise UsageError(
                f"{place.root} holds another survey, whose answers need its key. Choose another "
                "output."
            )
        pictures = draw_systems(engine, store, pd.concat([systems for _, systems in asked]))
    rows = [pictures[n : n + len(CHOICES)] for n in range(0, len(pictures), len(CHOICES))]
    page = render(
        "survey.html",
        survey=key.survey,
        rows=rows,
        choices=CHOICES,
        legend=rain.LEGEND,
        synthetic=found.synthetic,
    )
    form = csv_bytes(
        ["survey", "question", "answer"], [(key.survey, n + 1, "") for n in range(len(rows))]
    )
    with holding(place) as folder:
        claim(folder, KIND)
        folder.put({KEY: key.model_dump_json(indent=1).encode(), PAGE: page.encode()})
        folder.put({} if folder.has(FORM) else {FORM: form})
    log.info("Send out %s, and keep %s to yourself.", folder.place(PAGE), KEY)
    return Surveyed(folder=folder.root, questions=len(rows))


def _ask(
    engine: Engine,
    source: Storage,
    found: Discovery,
    archive: Store,
    labels: PathLike | None,
    settings: Survey,
) -> list[Asked]:
    random, apart = np.random.default_rng(settings.seed), found.split.minutes * MINUTE_MS
    sample = Sample(Stage(source, found.models.sample).load())
    members = (
        clusterer_of(Stage(source, found.models.clusterer).load()).score(sample.z)[1] >= MEMBER
    )
    groups = {"discovered": (sample.table, members, [str(c.number) for c in found.concepts])}
    if labels:
        assert archive.manifest.plane
        marks = read_labels(labels, archive.manifest.plane, found.network.frame_step)
        table, _, marked = labelled_systems(engine, marks, stored_parts(source), sample.z.shape[1])
        groups["labelled"] = table, marked, marks.names
    asked = [
        one
        for kind, group in groups.items()
        for one in _questions(kind, *group, settings.questions, apart, random)
    ]
    return [asked[n] for n in random.permutation(len(asked))]


def _questions(
    kind: str,
    table: pd.DataFrame,
    members: Array,
    names: Sequence[str],
    count: int,
    apart: int,
    random: np.random.Generator,
) -> list[Asked]:
    """Three random members of a group, and one of another, all from different events."""
    times, alone, asked = times_of(table), members.sum(axis=1) == 1, list[Asked]()
    for turn in range(count * len(names)):
        group = turn % len(names)
        own, others = (
            random.permutation(np.flatnonzero(alone & (members[:, group] == same)))
            for same in (True, False)
        )
        alike = of_different_events(own, times, apart, len(CHOICES) - 1)
        odd = of_different_events(others, times, apart, 1, times[alike])
        if len(alike + odd) == len(CHOICES):
            alike.insert(place := int(random.integers(len(CHOICES))), odd[0])
            other = names[members[odd[0]].argmax()]
            question = Question(
                kind=kind, group=names[group], odd_group=other, answer=CHOICES[place]
            )
            asked.append((question, table.iloc[alike]))
        if len(asked) == count:
            return asked
    raise StormlensError(
        f"The {kind} concepts are too thin for a survey: one must have systems in three events, "
        "and another in a fourth. Add days to the labels, or to the archive."
    )
