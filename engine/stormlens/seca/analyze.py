"""`seca analyze`: from people's boxes and a model's predictions to a report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stormlens.archive.describe import counted
from stormlens.archive.saliency import Maps
from stormlens.archive.storage import PathLike
from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.readers.boxes import read_boxes
from stormlens.readers.boxes.marks import is_box
from stormlens.readers.images import find_images
from stormlens.readers.sources import Sources, as_list, first_few
from stormlens.readers.user_columns import UserTable, recoded
from stormlens.runtime.engine import Engine, start_engine
from stormlens.seca import files
from stormlens.seca.classes import Classes
from stormlens.seca.crops import Crops
from stormlens.seca.ids import NOT_FOUND
from stormlens.seca.notices import log_inputs, log_problems, set_aside_in
from stormlens.seca.placing import Sights, placed, problems_of, with_rows
from stormlens.seca.predictions import read_predictions
from stormlens.seca.publish import Analysis, publish, reporting
from stormlens.seca.salience import Salience, measure_boxes
from stormlens.seca.study import Question, require_saliency
from stormlens.seca.summary import Inputs, Report
from stormlens.seca.tabulate import Concept, tabulate
from stormlens.seca.terms import canonical, read_synonyms, suggest
from stormlens.seca.votes import count_annotators, mentions_in, vote
from stormlens.settings import Analyze, parse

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
    files.require_apart(
        output,
        [predictions, synonyms, *([] if isinstance(boxes, pd.DataFrame) else as_list(boxes))],
    )
    with reporting(output) as folder, start_engine(chosen, has_kernels=False) as engine:
        rows = read_predictions(predictions, chosen)
        maps = Maps.at(saliency) if saliency else None
        names = {} if synonyms is None else read_synonyms(synonyms)
        marks = with_rows(read_boxes(boxes), rows["image"].tolist())
        marks["element"] = recoded(marks["element"], lambda term: canonical(term, names))
        marks["annotator"] = recoded(marks["annotator"], str.lower)
        rows["annotators"] = count_annotators(marks, len(rows))
        unseen = rows["annotators"] == 0
        if chosen.annotated_only:
            marks["row"] = np.append((~unseen).cumsum() - 1, NOT_FOUND)[marks["row"]]
            rows = rows[~unseen].reset_index(drop=True)
        Classes.of(rows["predicted_label"])
        ids = rows["image"].tolist()

        sights = Sights.of(ids, maps, find_images(images) if images else None)
        drawn = placed(marks[is_box(marks)].reset_index(drop=True), sights, chosen.image_size)
        salience = _measure(engine, drawn, sights) if maps else None
        problems, usable = problems_of(drawn), drawn[drawn["fault"] == ""]
        log_problems(problems, len(usable))

        concepts, mentions = mentions_in(usable, names)
        votes = vote(usable, mentions, rows["annotators"].to_numpy(), chosen.agreement)
        if not votes["agreed"].any():
            raise UsageError("The annotators agree on no concept. Lower agreement.")
        question = Question(
            "Which concepts go with each predicted class?",
            "image",
            rows,
            tabulate(len(rows), concepts, votes[votes["agreed"]], chosen),
            Crops(ids, sights, usable[["row", *SHARES]], concepts, mentions),
            len(unseen) - len(rows),
            salience,
        )
        inputs = Inputs(
            boxes=len(usable),
            annotators=usable["annotator"].nunique(),
            without_boxes=len(rows) - usable["row"].nunique(),
            not_looked_at=unseen.sum(),
            unmatched=sorted(set(marks.loc[marks["row"] == NOT_FOUND, "image"])),
            set_aside=len(drawn) - len(usable),
            clipped=usable["clipped"].sum(),
            marked=len(votes),
            outvoted=(~votes["agreed"]).sum(),
            suggestions=suggest(_uses(concepts, mentions["column"].to_numpy()), names),
        )
        log_inputs(inputs, chosen)
        tables = {files.PROBLEMS: problems, files.SUGGESTIONS: _as_synonyms(inputs)}
        report, asked = _report(maps, names, inputs), {"classes": question}
        return publish(engine, folder, report, asked, chosen, tables, set_aside_in(problems))


def _report(maps: Maps | None, synonyms: dict[str, str], inputs: Inputs) -> Report:
    return Report(
        synthetic=bool(maps and maps.manifest.synthetic),
        subject="Boxes that people drew, against a model's predictions",
        settings={f"saliency_{k}": v for k, v in maps.manifest.settings.items()} if maps else {},
        synonyms=synonyms,
        inputs=inputs,
    )


def _as_synonyms(inputs: Inputs) -> pd.DataFrame:
    return pd.DataFrame(map(dict, inputs.suggestions), columns=["term", "canonical", "boxes"])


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
