"""A catalogue as Parquet, CSV or GeoJSON, and the table of its reports."""

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from stormlens.archive.disk import Disk
from stormlens.archive.storage import Storage, local_path
from stormlens.archive.tables import table_bytes
from stormlens.errors import UsageError
from stormlens.readers.user_tables import frame_csv_bytes

SIGNS_BYTES = 1 << 16
# What our files have, and lose when they are saved again with other columns or by another program.
SIGNS = re.compile(
    rb'\A"top","track","time",.*,"pixels"(,"reports")?(,"synthetic")?\n'
    rb'|\A\{"type":"FeatureCollection","stormlens"'
    rb"|\A\xef\xbb\xbftime,latitude,longitude,.*outcome,top,track,distance_km,minutes_after_top\r"
    rb'|\APAR1(?s:.*)"detector": \{'
)


def _parquet(table: pd.DataFrame, about: Mapping[str, Any]) -> bytes:
    content = pa.Table.from_pandas(table, preserve_index=False)
    metadata = {**content.schema.metadata, b"stormlens": json.dumps(about)}
    return table_bytes(content.replace_schema_metadata(metadata), ["time", "sector", "decided_by"])


def _csv(table: pd.DataFrame, about: Mapping[str, Any]) -> bytes:
    from pyarrow import csv

    content = pa.Table.from_pandas(
        _with_iso_times(table).astype({"decided_by": object}), preserve_index=False
    )
    csv.write_csv(
        content, stream := pa.BufferOutputStream(), csv.WriteOptions(quoting_style="none")
    )
    return bytes(stream.getvalue().to_pybytes())


def _geojson(table: pd.DataFrame, about: Mapping[str, Any]) -> bytes:
    properties = _with_iso_times(table).to_json(orient="records", lines=True, double_precision=5)
    points = zip(
        table["longitude"].tolist(),
        table["latitude"].tolist(),
        properties.splitlines(),
        strict=False,
    )
    features = ",\n".join(
        f'{{"type":"Feature","geometry":{{"type":"Point","coordinates":[{east},{north}]}},"properties":{own}}}'
        for east, north, own in points
    )
    head = f'{{"type":"FeatureCollection","stormlens":{json.dumps(about)},"features":['
    return f"{head}\n{features}\n]}}\n".encode()


WRITERS: dict[str, Callable[[pd.DataFrame, Mapping[str, Any]], bytes]] = {
    ".parquet": _parquet,
    ".csv": _csv,
    ".geojson": _geojson,
    ".json": _geojson,
}


def catalogue_bytes(path: Path, table: pd.DataFrame, about: Mapping[str, Any]) -> bytes:
    return WRITERS[path.suffix.lower()](table, about)


def reports_path(catalogue: Path) -> Path:
    return catalogue.with_name(f"{catalogue.name}.matches.csv")


def reports_bytes(reports: pd.DataFrame) -> bytes:
    return frame_csv_bytes(_with_iso_times(reports))


def _with_iso_times(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(time=np.datetime_as_string(table["time"].to_numpy(), "ms", "UTC"))


def require_writable(catalogue: Path, reports: object) -> None:
    """An earlier catalogue may be replaced, but no one else's file."""
    if catalogue.suffix.lower() not in WRITERS:
        raise UsageError(f"{catalogue} must end in .parquet, .csv or .geojson.")
    folder = next(parent for parent in catalogue.parents if parent.exists())
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Choose another output.")
    is_file = isinstance(reports, str | os.PathLike)
    for path in (catalogue, reports_path(catalogue)):
        if is_file and local_path(cast(str, reports)).resolve() == path.resolve():
            raise UsageError(f"{path} is the table of reports. Choose another output.")
        if path.exists() and not is_ours(path) and (path == catalogue or reports is not None):
            raise UsageError(f"{path} exists and is not from a catalogue. Choose another output.")


def is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(SIGNS_BYTES)
        file.seek(max(path.stat().st_size - SIGNS_BYTES, 0))
        return bool(SIGNS.match(start + file.read()))


def kept_beside(catalogue: Path) -> Storage:
    return Disk(str(catalogue.with_name(f".{catalogue.name}.stormlens")))
