"""`ot explain`: a model's curves over the data, and its terms in a scene or at a point."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray

from stormlens.archive.describe import counted
from stormlens.archive.folders import claim, folder_at, require_own_folder
from stormlens.archive.holding import holding
from stormlens.archive.manifest import Manifest
from stormlens.archive.netcdf import described, netcdf_bytes
from stormlens.archive.scenes import Scenes
from stormlens.archive.schema import INFRARED, time_text
from stormlens.archive.storage import PathLike, Storage
from stormlens.archive.store import Store
from stormlens.errors import StormlensError, UsageError
from stormlens.kernels.jit import Array
from stormlens.overshoot.contributions import Decompose, Decomposed
from stormlens.overshoot.curves import curves_of
from stormlens.overshoot.derive import sole_archive
from stormlens.overshoot.detectors import DetectByModel
from stormlens.overshoot.method import by_model
from stormlens.overshoot.model import Model, as_model
from stormlens.readers.sources import Sources, as_list
from stormlens.report.explanation import SceneView, explanation_page
from stormlens.report.sandwich import sandwich
from stormlens.report.subjects import Curve
from stormlens.runtime.abi_inputs import AbiInputs
from stormlens.runtime.batches import Batch, Reduction, reduce
from stormlens.runtime.engine import Engine, start_engine
from stormlens.runtime.progress import log
from stormlens.runtime.selection import select_stored
from stormlens.settings import Explain, parse

KIND, PAGE, MAPS, POINT = "explanation", "index.html", "terms.nc", "point.csv"
NEAREST = np.timedelta64(15, "m")
DENSITY_SCENES = 32
POINT_COLUMNS = ["part", "term", "value", "second_value", "contribution"]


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
    archive, curves, found, density = (
        sole_archive(listed),
        curves_of(model),
        None,
        "the training days",
    )
    synthetic = bool(archive and archive.manifest.synthetic)
    require_scenes(listed, chosen)
    with holding(place) as folder, start_engine(chosen, listed) as engine:
        if listed:
            method.warn_if_untried(synthetic)
            slabs = _offered(listed, archive, folder, chosen, engine)
            if scene := _chosen_scene(slabs, chosen):
                found = engine.one(Decompose(model, detector, chosen, engine.device), scene)
            if not all(curve.pixels.size for curve in curves):
                curves, density = _over_these_scenes(engine, model, detector, slabs, chosen)
        point = _point_table(model, found) if found else None
        view = _view_of(found, point, synthetic) if found and point is not None else None
        page = explanation_page(
            curves,
            density,
            model.model_dump(include={"revisions"})["revisions"],
            view,
            method.recorded,
        )
        files = {PAGE: page.encode()}
        if found and point is not None:
            files[MAPS] = netcdf_bytes(
                described(found.maps, "A model's terms", synthetic, method.recorded)
            )
            files[POINT] = point.to_csv(index=False).encode()
        claim(folder, KIND)
        folder.delete({MAPS, POINT} - files.keys())
        folder.put(files)
    log.info("explanation in %s", place.place(PAGE))
    return Explanation(Path(place.place(PAGE)), found.maps if found else None, point)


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


@dataclass(frozen=True)
class _CountBins(Reduction[list[Array]]):
    model: Model
    detector: DetectByModel

    label = "counting"

    def summarise(self, batch: Batch) -> list[Array]:
        judged, counts = self.detector.judge(batch), []
        for number, part in enumerate(self.model.parts.values()):
            own = {
                name: plane[judged.decided_by == number] for name, plane in judged.features.items()
            }
            counts += [term.density(own) for term in part.terms]
        return counts

    def combine(self, total: list[Array], part: list[Array]) -> list[Array]:
        return list(map(np.add, total, part))


def _over_these_scenes(
    engine: Engine, model: Model, detector: DetectByModel, slabs: list[Scenes], settings: Explain
) -> tuple[list[Curve], str]:
    """For a model that does not say where its training pixels lay."""
    step = -(-sum(map(len, slabs)) // DENSITY_SCENES)
    some = [scenes.take(np.arange(0, len(scenes), step)) for scenes in slabs]
    counts = reduce(
        engine, _CountBins(model, detector), some, count := sum(map(len, some)), settings
    )
    curves = [
        curve._replace(pixels=own) for curve, own in zip(curves_of(model), counts, strict=True)
    ]
    return curves, f"{counted(count, 'scene')} of the sources"


def _point_table(model: Model, found: Decomposed) -> pd.DataFrame:
    own = found.maps.sel(y=found.point[0], x=found.point[1])
    if np.isnan(own["decided_by"]):
        raise StormlensError(
            "That pixel was not assessed: the sun is too low for the model, it lies on the limb or "
            "outside the box, or data that it needs is missing. Choose another, or none."
        )
    name, part = list(model.parts.items())[int(own["decided_by"])]
    start = next(n for n, term in enumerate(own["term"].values) if term.startswith(name))
    rows = [{"term": "intercept", "contribution": float(own["intercept"])}]
    for term, added in zip(part.terms, own["contribution"].values[start:], strict=False):
        values = zip(
            ("value", "second_value"), (float(own[n]) for n in term.features), strict=False
        )
        rows.append({"term": term.name, **dict(values), "contribution": added})
    return pd.DataFrame(rows).assign(part=name).reindex(columns=POINT_COLUMNS)


def _view_of(found: Decomposed, point: pd.DataFrame, synthetic: bool) -> SceneView:
    picture = sandwich(found.maps["temperature"].values, found.reflectance, found.sunlit)
    return SceneView(found.maps, found.point, point, picture, synthetic)
