"""`ot climatology`: how often tops occur, where the detector really looked."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray

from stormlens.archive.describe import counted
from stormlens.archive.folders import claim, folder_at, require_own_folder
from stormlens.archive.holding import holding
from stormlens.archive.netcdf import described, netcdf_bytes
from stormlens.archive.schema import time_text
from stormlens.archive.storage import PathLike
from stormlens.archive.store import open_store
from stormlens.catalog.cells import Globe, LookAtSlots
from stormlens.catalog.days import slots_by_day
from stormlens.catalog.scenes import detected_scenes
from stormlens.catalog.totals import Totals
from stormlens.errors import StormlensError
from stormlens.report.climate import climatology_page
from stormlens.runtime.engine import start_engine
from stormlens.runtime.progress import log
from stormlens.runtime.selection import Selection
from stormlens.settings import Climatology, parse

KIND, PAGE = "climatology", "index.html"
TITLES = {
    "routine": "Overshooting tops in CONUS and full-disk scans",
    "mesoscale": "Overshooting tops in mesoscale sectors, conditional on where those were aimed",
}


@dataclass(frozen=True)
class Frequencies:
    maps: dict[str, xarray.Dataset]
    """Those of "routine" and "mesoscale" that have any assessed cell."""
    page: Path
    scenes: int
    read: int
    """Scenes that this run went through. The cells of the others were kept in the folder."""


def ot_climatology(store: PathLike, output: PathLike, **settings: Any) -> Frequencies:
    """Write netCDF files and index.html to `output`. Settings: `settings.Climatology`."""
    chosen, place = parse(Climatology, settings), folder_at(output)
    require_own_folder(place, KIND)
    detections = open_store(store, "detections")
    scenes, made = detected_scenes(detections, chosen), detections.manifest
    job = LookAtSlots(Globe(chosen.resolution, chosen.cloud_height), chosen.slot * 60_000)
    own = chosen.model_dump(include={"resolution", "slot", "cloud_height", "every"})
    maps, read = {}, 0
    with (
        holding(place) as folder,
        start_engine(chosen, [detections.path], has_kernels=False) as engine,
    ):
        claim(folder, KIND)
        for pool, some in _pools(scenes).items():
            totals = Totals(job.globe, job.slot_ms)
            for day in slots_by_day(engine, folder, pool, some, job):
                totals.add(day.records)
                read += day.read
            if (found := totals.dataset(chosen.bbox, pool == "mesoscale")) is not None:
                recorded = made.settings | own | _coverage(some)
                maps[pool] = described(found, TITLES[pool], made.synthetic, recorded)
        if not maps:
            raise StormlensError(
                f"No scene assessed half of any cell of {chosen.resolution:g} degrees. Choose a "
                "finer --resolution, or see what was assessed with `stormlens info`."
            )
        files = {f"{pool}.nc": netcdf_bytes(found) for pool, found in maps.items()}
        folder.delete(f"{pool}.nc" for pool in TITLES if pool not in maps)
        folder.put({PAGE: climatology_page(maps).encode(), **files})
    noun = "synthetic " * made.synthetic + "scene"
    log.info(
        "climatology of %s, %s of them new, in %s",
        counted(len(scenes), noun),
        f"{read:,}",
        place.place(PAGE),
    )
    return Frequencies(maps, Path(place.place(PAGE)), len(scenes), read)


def _pools(scenes: Selection) -> dict[str, Selection]:
    pools = {pool: Selection([]) for pool in TITLES}
    for index, slots in scenes.sectors:
        pool = "mesoscale" if "-M" in index.sector.name else "routine"
        if len(slots):
            pools[pool].sectors.append((index, slots))
    return {pool: some for pool, some in pools.items() if len(some)}


def _coverage(scenes: Selection) -> dict[str, Any]:
    times = scenes.column("time")
    return {
        "sectors": ", ".join(index.sector.name for index, _ in scenes.sectors),
        "scenes": len(scenes),
        "time_coverage_start": time_text(times.min()),
        "time_coverage_end": time_text(times.max()),
    }
