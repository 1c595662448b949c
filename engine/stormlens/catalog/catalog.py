"""`ot catalog`: one row for each top, linked into tracks, and matched against storm reports."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from stormlens.archive.describe import counted
from stormlens.archive.disk import replace_files
from stormlens.archive.holding import holding
from stormlens.archive.schema import PROBABILITY
from stormlens.archive.storage import PathLike, local_path
from stormlens.archive.store import open_store
from stormlens.catalog import files
from stormlens.catalog.scenes import detected_scenes, fingerprints
from stormlens.catalog.tops import find_tops, placed, tracked
from stormlens.runtime.engine import start_engine
from stormlens.runtime.gathering import gather, portions_of
from stormlens.runtime.progress import log
from stormlens.runtime.selection import contains
from stormlens.settings import HOW_NOT_WHAT, Catalog, parse
from stormlens.version import __version__

if TYPE_CHECKING:
    from stormlens.readers.user_columns import UserTable

SCENES_A_TASK = 16


@dataclass(frozen=True)
class Catalogue:
    tops: pd.DataFrame
    reports: pd.DataFrame | None
    """Each with its outcome, and its nearest top."""
    path: Path
    scenes: int
    read: int
    """Scenes that this run went through. The tops of the others were kept beside the file."""


def ot_catalog(
    store: PathLike, output: PathLike, reports: "UserTable | None" = None, **settings: Any
) -> Catalogue:
    """Write the tops of a detections store to one file. Settings: `settings.Catalog`."""
    chosen, path = parse(Catalog, settings), local_path(output)
    files.require_writable(path, reports)
    detections, table = open_store(store, "detections"), None
    if reports is not None:
        from stormlens.readers.storm_reports import read_reports

        table = read_reports(reports)
    scenes, made = detected_scenes(detections, chosen), detections.manifest
    portions = list(portions_of(scenes, fingerprints(scenes), chosen, SCENES_A_TASK))
    with (
        holding(files.kept_beside(path)) as folder,
        start_engine(chosen, [detections.path], has_kernels=False) as engine,
    ):
        found, read = gather(engine, folder, "cataloguing", portions, find_tops)
        tops = placed(found, PROBABILITY in detections.schema.layers, chosen)
        tops, written = tracked(tops, chosen), {}
        if table is not None:
            from stormlens.catalog.matching import match

            tops, table = match(engine, tops, table, scenes, chosen)
            written[files.reports_path(path)] = files.reports_bytes(table)
        if chosen.bbox:  # only now: a report in the box may match a top beside it
            degrees = tops["latitude"].to_numpy(), tops["longitude"].to_numpy()
            tops = tops[contains(chosen.bbox, *degrees)].reset_index(drop=True)
        tops = tops.assign(synthetic=True) if made.synthetic else tops
        own = chosen.model_dump(mode="json", exclude=HOW_NOT_WHAT, exclude_none=True)
        about = {
            "version": __version__,
            "synthetic": made.synthetic,
            "detector": made.settings,
            "settings": own,
        }
        if table is None and files.is_ours(stale := files.reports_path(path)):
            stale.unlink()  # its numbers would name other tops
        replace_files({path: files.catalogue_bytes(path, tops, about), **written})
    result = Catalogue(tops, table, path, len(scenes), read)
    _log(result, made.synthetic, chosen)
    return result


def _log(result: Catalogue, synthetic: bool, settings: Catalog) -> None:
    log.info(
        "%s in %s, from %s, written to %s",
        counted(len(result.tops), "top"),
        counted(result.tops["track"].nunique(), "track"),
        counted(result.scenes, "synthetic " * synthetic + "scene"),
        result.path,
    )
    if result.reports is not None:
        outcomes = result.reports["outcome"].value_counts()
        log.info(
            "%s of %s within %g km and %g minutes of a top; %s not assessed; see %s",
            f"{outcomes.get('matched', 0):,}",
            counted(len(result.reports), "report"),
            settings.within_km,
            settings.within_minutes,
            f"{outcomes.get('not assessed', 0):,}",
            files.reports_path(result.path),
        )
