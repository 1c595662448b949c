"""`seca analyze`: from people's boxes and a model's predictions to a report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stormlens.archive.describe import counted
from stormlens.archive.saliency import Maps
from stormlens.archive.storage import PathLike
from stormlens.errors import SetAside, UsageError
from stormlens.kernels.jit import Array
from stormlens.readers.boxes import read_boxes
from stormlens.readers.images import find_images
from stormlens.readers.sources import Sources, first_few
from stormlens.readers.user_columns import UserTable, recoded
from stormlens.runtime.engine import Engine, start_engine
from stormlens.runtime.progress import log
from stormlens.seca import files
from stormlens.seca.crops import Crops
from stormlens.seca.ids import NOT_FOUND
from stormlens.seca.placing import UNMATCHED, Sights, placed, problems_of, with_rows
from stormlens.seca.predictions import read_predictions
from stormlens.seca.publish import Analysis, publish, reporting
from stormlens.seca.salience import Salience, measure_boxes
from stormlens.seca.study import Question, require_saliency
from stormlens.seca.summary import Inputs, Report
from stormlens.seca.table import Classes
from stormlens.seca.tabulate import Concept, tabulate
from stormlens.seca.terms import canonical, read_synonyms, suggest
from stormlens.seca.votes import mentions_in, vote
from stormlens.settings import Analyze, parse

MOST_LOGGED, MOST_RETURNED = 10, 1000
SHARES = ["x0", "y0", "x1", "y1"]


def seca_analyze(
    boxes: Sources | pd.DataFrame,
    predictions: UserTable,
    output: PathLike,
    saliency: PathLike | None = None,
    synonyms: UserTable | None = None,
    images: Sources | None = None,
    **settings: Any,
) -> Analysis:
    """Test which concepts go with each predicted class. Settings: `settings.Analyze`."""
    chosen = parse(Analyze, settings)
    require_saliency(chosen, saliency)
    with reporting(output) as folder, start_engine(chosen, has_kernels=False) as engine:
        rows, maps = read_predictions(predictions, chosen), Maps.at(saliency) if saliency else None
        names = {} if synonyms is None else read_synonyms(synonyms)
        marks = with_rows(read_boxes(boxes), rows["image"].tolist())
        marks["element"] = recoded(marks["element"], lambda term: canonical(term, names))
        marks["annotator"] = recoded(marks["annotator"], str.lower).codes
        voters = marks.loc[marks["row"] != NOT_FOUND, ["row", "annotator"]].drop_duplicates()
        annotators = np.bincount(voters["row"], minlength=len(rows))
        unseen = int((annotators == 0).sum())
        if chosen.annotated_only:
            marks["row"] = np.append((annotators > 0).cumsum() - 1, NOT_FOUND)[marks["row"]]
            rows, annotators = (
                rows[annotators > 0].reset_index(drop=True),
                annotators[annotators > 0],
            )
        Classes.of(rows["predicted_label"])
        sights = Sights.of(rows["image"].tolist(), maps, find_images(images) if images else None)
        is_box = (marks[["element", "attributes", "fault"]] != "").any(axis=1) | marks[
            "left"
        ].notna()
        drawn = placed(marks[is_box].reset_index(drop=True), sights, chosen.image_size)
        salience = _measure(engine, drawn, sights) if maps else None
        problems, usable = problems_of(drawn), drawn[drawn["fault"] == ""]
        _log_problems(problems, len(usable))

        concepts, mentions = mentions_in(usable, names)
        table = tabulate(
            len(rows), concepts, vote(usable, mentions, annotators, chosen.agreement), chosen
        )
        if not table.names:
            raise UsageError("The annotators agree on no concept. Lower agreement.")
        examples = Crops(
            rows["image"].tolist(), sights, usable[["row", *SHARES]], concepts, mentions
        )
        question = Question(
            "Which concepts go with each predicted class?",
            "image",
            rows,
            table,
            examples,
            unseen * chosen.annotated_only,
            salience,
        )
        inputs = Inputs(
            boxes=len(usable),
            annotators=voters["annotator"].nunique(),
            without_boxes=len(rows) - usable["row"].nunique(),
            not_looked_at=unseen,
            unmatched=sorted(set(marks.loc[marks["row"] == NOT_FOUND, "image"])),
            set_aside=len(drawn) - len(usable),
            clipped=usable["clipped"].sum(),
            suggestions=suggest(_uses(concepts, mentions["column"].to_numpy()), names),
        )
        _log_inputs(inputs, chosen)
        made_with = {f"saliency_{k}": v for k, v in maps.manifest.settings.items()} if maps else {}
        report = Report(
            synthetic=bool(maps and maps.manifest.synthetic),
            subject="Boxes that people drew, against a model's predictions",
            settings=made_with,
            synonyms=names,
            inputs=inputs,
        )
        suggested = pd.DataFrame(
            map(dict, inputs.suggestions), columns=["term", "canonical", "boxes"]
        )
        tables = {files.PROBLEMS: problems, files.SUGGESTIONS: suggested}
        return publish(
            engine, folder, report, {"classes": question}, chosen, tables, _set_aside(problems)
        )


def _measure(engine: Engine, boxes: pd.DataFrame, sights: Sights) -> Salience:
    """Gives the boxes their values. One that has none is set aside, never taken for 0."""
    assert sights.maps
    usable = boxes[boxes["fault"] == ""]
    entries = sights.entries.iloc[usable["row"]]
    if len(lost := usable.loc[entries.index == NOT_FOUND, "image"].unique().tolist()):
        raise UsageError(
            f"{sights.maps.storage.root} has no map of {counted(len(lost), 'image')} with boxes "
            f"({first_few(lost)}). Add them with `stormlens seca saliency`."
        )
    if len(bare := usable[usable["left"].isna()]):
        raise UsageError(
            f"{bare['origin'].iloc[0]} {bare['number'].iloc[0]}: saliency is measured in boxes, "
            "and this has none. Give left, top, width and height, or leave out saliency."
        )
    salience = measure_boxes(engine, sights.maps, entries, usable[SHARES].to_numpy())
    boxes["value"] = pd.Series(salience.means, usable.index)
    boxes.loc[usable.index[np.isnan(salience.means)], "fault"] = "lies where nothing was assessed."
    return salience


def _uses(concepts: Sequence[Concept], columns: Array) -> Mapping[str, int]:
    uses: Counter[str] = Counter()
    for concept, count in zip(concepts, np.bincount(columns).tolist(), strict=True):
        uses[concept.name.removeprefix("*:")] += count * (concept.kind != "pair")
    return +uses


def _set_aside(problems: pd.DataFrame) -> tuple[SetAside, ...]:
    return tuple(map(_in_words, problems[problems["set_aside"]].head(MOST_RETURNED).itertuples()))


def _in_words(box: Any) -> SetAside:
    return SetAside(f"{box.place}:", f"the box {box.element!r} of {box.image} {box.problem}")


def _log_problems(problems: pd.DataFrame, usable: int) -> None:
    named = problems[problems["problem"] != UNMATCHED].sort_values(
        "set_aside", ascending=False, kind="stable"
    )
    for box in named.head(MOST_LOGGED).itertuples():
        log.warning("%s", _in_words(box))
    if not usable:
        first = f" {_set_aside(problems)[0]}" if len(problems) else ""
        raise UsageError(f"There is no usable box.{first}")
    if len(named) > MOST_LOGGED:
        log.warning("%s names these and %d more.", files.PROBLEMS, len(named) - MOST_LOGGED)


def _log_inputs(inputs: Inputs, settings: Analyze) -> None:
    if lost := inputs.unmatched:
        log.warning(
            "No prediction matches %s, left out: %s.",
            counted(len(lost), "annotated image"),
            first_few(lost),
        )
    if inputs.not_looked_at and not settings.annotated_only:
        log.warning(
            "No annotation mentions %s of the predictions. They count as having no concept; "
            "--annotated-only leaves them out.",
            counted(inputs.not_looked_at, "image"),
        )
    if inputs.suggestions:
        pairs = [f"{one.term} for {one.canonical}" for one in inputs.suggestions]
        log.info("Perhaps misspelt: %s. See %s.", first_few(pairs), files.SUGGESTIONS)
