"""The boxes that people drew, from any of the tools' files, as one table of `marks.Mark`."""

import json
from pathlib import Path

import pandas as pd

from stormlens.archive.storage import local_path
from stormlens.errors import UsageError
from stormlens.readers.boxes import coco, cvat, label_studio, table
from stormlens.readers.boxes.marks import is_box
from stormlens.readers.sources import Sources, find_local
from stormlens.readers.user_tables import read_text

SUFFIXES = (".csv", ".tsv", ".json", ".xml", ".parquet")
KIND, LARGEST_FILE_BYTES = "a file of boxes", 1 << 30


def read_boxes(sources: Sources | pd.DataFrame) -> pd.DataFrame:
    """Where a file does not say who drew a box, the file stands for one person.

    In a file that names others, an image that was only looked at needs no name.
    """
    if isinstance(sources, pd.DataFrame):
        return table.read(sources)
    parts = []
    for number, file in enumerate(dict.fromkeys(f for _, f in find_local(sources, SUFFIXES))):
        marks = _read(local_path(file))
        who = marks["annotator"].astype(str)
        is_named = (who != "") | (~is_box(marks) & bool((who != "").any()))
        parts.append(marks.assign(annotator=who.where(is_named, f"file {number}")))
    return pd.concat(parts, ignore_index=True)


def _read(path: Path) -> pd.DataFrame:
    match path.suffix.lower():
        case ".zip":
            raise UsageError(f"{path} is a zip file. Unpack it, and name the annotations in it.")
        case ".xml":
            return cvat.read(path, read_text(path, KIND, LARGEST_FILE_BYTES))
        case ".json":
            try:
                content = json.loads(read_text(path, KIND, LARGEST_FILE_BYTES))
            except (json.JSONDecodeError, RecursionError) as error:
                raise UsageError(f"{path} is not whole JSON ({error}). Export it again.") from None
            is_coco = isinstance(content, dict) and {"images", "categories"} & content.keys()
            return (coco.read if is_coco else label_studio.read)(path, content)
    return table.read(path)
