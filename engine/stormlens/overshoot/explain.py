"""`ot explain`: a model's curves over the data, and its terms in a scene or at a point."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray

from stormlens.archive.folders import claim, folder_at, require_own_folder
from stormlens.archive.holding import holding
from stormlens.archive.manifest import Manifest
from stormlens.archive.netcdf import described, netcdf_bytes
from stormlens.archive.scenes import Scenes
from stormlens.archive.schema import INFRARED, time_text
from stormlens.archive.storage import PathLike, Storage
from stormlens.archive.store import Store
from stormlens.errors import StormlensError, UsageError
from stormlens.overshoot.contributions import Decompose, Decomposed
from stormlens.overshoot.curves import curves_of
from stormlens.overshoot.density import curves_over
from stormlens.overshoot.derive import sole_archive
from stormlens.overshoot.detectors import DetectByModel
from stormlens.overshoot.method import by_model
from stormlens.overshoot.model import Model, as_model
from stormlens.readers.sources import Sources, as_list
from stormlens.report.explanation import SceneView, explanation_page
from stormlens.report.sandwich import sandwich
from stormlens.runtime.abi_inputs import AbiInputs
from stormlens.runtime.engine import Engine, start_engine
from stormlens.runtime.progress import log
from stormlens.runtime.selection import select_stored
from stormlens.settings import Explain, parse

KIND, PAGE, MAPS, POINT = "explanation", "index.html", "terms.nc", "point.csv"
NEAREST = np.timedelta64(15, "m")


@dataclass(frozen=True)
class Explanation:
    page: Path
    maps: xarray.Dataset | None
    """Of the scene: each term's contribution, the logit, and the features."""
    point: pd.DataFrame | None
    """A row a term, after the intercept."""


def ot_explain(
    model: Model | PathLike, output: PathLike, sources: Sources | None = None, **settings: Any
) -> Explanation:
    """Write a page about a model, and one scene of `sources`. Settings: `settings.Explain`."""
    chosen, model = parse(Explain, settings), as_model(model)
    method, place = by_model(model, chosen), folder_at(output)
    require_own_folder(place, KIND)
    listed, detector = as_list(sources) if sources else [], cast(DetectByModel, method.detector)
    archive, found = sole_archive(listed), None
    curves, density = curves_of(model), "the training days"
    synthetic = bool(archive and archive.manifest.synthetic)
    require_scenes(listed, chosen)
    with holding(place) as folder, start_engine(chosen, listed) as engine:
        if listed:
            method.warn_if_untried(synthetic)
            slabs = _offered(listed, archive, folder, chosen, engine)
            if scene := _chosen_scene(slabs, chosen):
                found = engine.one(Decompose(model, detector, chosen, engine.device), scene)
            if not all(curve.pixels.size for curve in curves):
                curves, density = curves_over(engine, model, detector, slabs, chosen)
        revisions = model.model_dump(include={"revisions"})["revisions"]
        view = _view_of(found, synthetic) if found else None
        files = {PAGE: explanation_page(curves, density, revisions, view, method.recorded).encode()}
        if found:
            maps = described(found.maps, "A model's terms", synthetic, method.recorded)
            files |= {MAPS: netcdf_bytes(maps), POINT: found.terms.to_csv(index=False).encode()}
        claim(folder, KIND)
        folder.delete({MAPS, POINT} - files.keys())
        folder.put(files)
    log.info("explanation in %s", place.place(PAGE))
    page = Path(place.place(PAGE))
    return Explanation(page, found.maps, found.terms) if found else Explanation(page, None, None)


def require_scenes(sources: object, settings: Explain) -> None:
    if not sources and (settings.time or settings.at or settings.pixel):
        raise UsageError("A time or a point needs scenes. Give an archive, or NOAA's files.")


def _offered(
    sources: list[str], archive: Store | None, folder: Storage, settings: Explain, engine: Engine
) -> list[Scenes]:
    if settings.time and not (settings.start or settings.end):  # a bucket holds years
        window = {"start": settings.time - NEAREST.item(), "end": settings.time + NEAREST.item()}
        settings = settings.model_copy(update=window)
    nothing = Store(folder, Manifest.for_archive())
    slabs: Iterator[Scenes] = (
        iter(select_stored(archive, settings))
        if archive
        else AbiInputs(sources, settings, engine, nothing).slabs(nothing)
    )
    usable = [own for scenes in slabs if len(own := scenes.take(INFRARED.within(scenes.rows)))]
    if not usable:
        raise StormlensError("No scene has channel 13. Add the C13 files.")
    return usable


def _chosen_scene(slabs: list[Scenes], settings: Explain) -> Scenes | None:
    count = sum(map(len, slabs))
    if count == 1 and not settings.time:
        return slabs[0]
    if not settings.time:
        ends = [time_text(end(end(own.rows["time"]) for own in slabs)) for end in (min, max)]
        message = f"There are {count:,} scenes, from {ends[0]} to {ends[1]}. Name one with --time."
        if settings.at or settings.pixel:
            raise UsageError(message)
        log.info("%s", message)
        return None
    if len(sectors := sorted({scenes.sector for scenes in slabs})) > 1:
        raise UsageError(
            f"There are scenes of {', '.join(sectors)}. Name one of them as the sector."
        )
    apart = [abs(scenes.rows["time"] - round(settings.time.timestamp() * 1000)) for scenes in slabs]
    scenes, own = min(zip(slabs, apart, strict=True), key=lambda pair: pair[1].min())
    if own.min() > NEAREST / np.timedelta64(1, "ms"):
        raise StormlensError(
            f"No scene lies within {NEAREST} of {settings.time:%Y-%m-%dT%H:%M:%SZ}."
        )
    return scenes.take(own.argmin(keepdims=True))


def _view_of(found: Decomposed, synthetic: bool) -> SceneView:
    picture = sandwich(found.maps["temperature"].values, found.reflectance, found.sunlit)
    return SceneView(found.maps, found.point, found.terms, picture, synthetic)
