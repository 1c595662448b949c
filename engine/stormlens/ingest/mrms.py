"""`ingest mrms`: label a store's scenes with the convection that radar saw."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from stormlens.archive.describe import counted
from stormlens.archive.placement import stored_versions
from stormlens.archive.scenes import Scenes
from stormlens.archive.schema import CONVECTION, time_text
from stormlens.archive.storage import PathLike
from stormlens.archive.store import Store, open_store
from stormlens.archive.writer import Writer, describe_differences, writing
from stormlens.errors import SetAside, UsageError
from stormlens.ingest.labels import RadarScenes
from stormlens.kernels.jit import Array
from stormlens.readers import mrms
from stormlens.readers.noaa_folders import WantedRadar
from stormlens.readers.sources import Sources, as_list, find_files, first_few
from stormlens.runtime import selection
from stormlens.runtime.copy import CopyLayers
from stormlens.runtime.engine import Engine, start_engine
from stormlens.runtime.inputs import Inputs
from stormlens.runtime.progress import log
from stormlens.runtime.update import Outcome, update
from stormlens.settings import IngestMrms, parse

MATCH_WITHIN_MS = 120_000


def ingest_mrms(sources: Sources, output: PathLike, **settings: Any) -> Outcome:
    """Label the archive or detections store at `output`. Settings: `settings.IngestMrms`."""
    chosen, listed = parse(IngestMrms, settings), as_list(sources)
    if open_store(output, "archive", "detections").manifest.synthetic:
        raise UsageError(f"{output} holds synthetic scenes, which real radar cannot label.")
    with (
        writing(output) as store,
        start_engine(chosen, [*listed, output], has_kernels=False) as engine,
    ):
        inputs = RadarInputs(listed, chosen, engine, store)
        if chosen.replace:
            inputs.require_all_relabelled(store, engine)
            store.drop(CONVECTION)
        _adopt_settings(store, chosen)
        outcome = update(engine, LabelScenes(), inputs, store, chosen)
    uncovered = outcome.pixels.get("all", 0) - outcome.pixels.get("covered", 0)
    if uncovered > outcome.pixels.get("covered", 0):
        share = uncovered / outcome.pixels["all"]
        log.warning("%.0f%% of the pixels have no label: no radar covers them.", 100 * share)
    return outcome


class LabelScenes(CopyLayers):
    label = "labelling"
    batch_factor = 8  # scenes that follow each other share a radar file, which is slow to decode


class RadarInputs(Inputs):
    def __init__(
        self, sources: list[str], settings: IngestMrms, engine: Engine, target: Store
    ) -> None:
        super().__init__(target.storage)
        self._settings, self._where = settings, first_few(sources)
        self._files, unknown = [], []
        self._passed_over = self._unmatched = 0
        times = selection.select_stored(target, settings).column("time")
        for found in find_files(sources, radar_near(times)):
            if not found.named and not found.has_suffix(mrms.SUFFIXES):
                self._passed_over += 1
                continue
            identity = mrms.identify(found.url)
            if isinstance(identity, str):
                cause = f"is the wrong product: {identity}, not {mrms.FLAG.name}."
                self.reject([SetAside(found.url, cause)])
            elif identity:
                self._files.append(identity)
            elif self.is_usable(found.url):
                unknown.append(found.url)
        self._files += self.inspect(engine, mrms.identify_by_content, unknown)

    def slabs(self, target: Store) -> Iterator[Scenes]:
        files = {f.time_ms: f for f in sorted(self._files) if self.is_usable(f.url)}
        if not files:
            others = f" It has {counted(self._passed_over, 'file')} not named .grib2 or .gz."
            raise self.nothing_usable(
                f"{self._where} has no usable PrecipFlag GRIB2 file for the days of the scenes."
                + others * bool(self._passed_over)
            )
        radar, radar_times = np.fromiter(files.values(), object, len(files)), np.array(list(files))
        stored = selection.select_stored(target, self._settings)
        matched, self._unmatched = False, 0
        for scenes in stored:
            nearest, near = _nearest(radar_times, scenes.rows["time"])
            self._unmatched += int((~near & ~CONVECTION.within(scenes.rows)).sum())
            if near.any():
                matched = True
                yield self._paired(scenes.take(near), radar[nearest[near]])
        if not matched:
            raise self.nothing_usable(
                f"No radar file lies within two minutes of a scene: the radar runs "
                f"{_span(radar_times)}, and the scenes {_span(stored.column('time'))}."
            )

    def require_all_relabelled(self, store: Store, engine: Engine) -> None:
        """Labels may only be dropped once every one of them is sure to be made again."""
        checked: set[mrms.RadarFile] = set()
        while unread := {file for slab in self.slabs(store) for file in slab.addresses} - checked:
            self.inspect(engine, _read_through, sorted(unread))
            checked |= unread
        lost = store.count(CONVECTION)
        for slab in self.slabs(store):
            _, stored = stored_versions(store.index(slab.sector), slab.rows["time"])
            lost -= int(CONVECTION.within(stored).sum())
        if lost:
            raise self.nothing_usable(
                f"--replace would leave {counted(lost, 'labelled scene')} without labels. Give "
                "radar files for all labelled scenes, and select them all."
            )

    def report(self) -> None:
        if self._unmatched:
            scenes = counted(self._unmatched, "scene")
            log.warning("%s left without labels: no radar file within two minutes.", scenes)
        super().report()

    def _paired(self, scenes: Scenes, files: Array) -> RadarScenes:
        scenes.rows["layers"] = CONVECTION.bit
        scenes.rows["radar_time"] = [file.time_ms for file in files]
        height, flags = self._settings.cloud_height, self._settings.flags
        return RadarScenes(scenes.sector, scenes.shape, scenes.rows, files, height, flags)


def radar_near(times: Array) -> WantedRadar:
    edges = np.concatenate([times - MATCH_WITHIN_MS, times + MATCH_WITHIN_MS])
    days = np.unique(edges.astype("datetime64[ms]").astype("datetime64[D]"))
    return WantedRadar(mrms.FLAG.name, frozenset(str(day).replace("-", "") for day in days))


def _read_through(file: mrms.RadarFile) -> None:
    mrms.read_field(file)


def _nearest(radar_times: Array, times: Array) -> tuple[Array, Array]:
    """The nearest radar file of each scene (the earlier of two), and whether it is near enough."""
    nearest = np.searchsorted((radar_times[1:] + radar_times[:-1]) // 2, times)
    return nearest, abs(radar_times[nearest] - times) <= MATCH_WITHIN_MS


def _span(times: Array) -> str:
    return f"from {time_text(times.min())} to {time_text(times.max())}"


def _adopt_settings(store: Writer, settings: IngestMrms) -> None:
    wanted = {"cloud_height_km": settings.cloud_height, "convective_flags": list(settings.flags)}
    differences = describe_differences(store.manifest.label_settings, wanted)
    if differences and store.count(CONVECTION):
        raise UsageError(
            f"{store.path} was labelled with {differences}. Add --replace to label it all again."
        )
    store.amend(label_settings=wanted)
