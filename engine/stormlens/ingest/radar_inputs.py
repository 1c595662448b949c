"""The frames in a user's radar files. A file is opened only if it is new or has changed."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stormlens.archive.describe import counted
from stormlens.archive.placement import NO_SLOT, stored_versions
from stormlens.archive.plane import Plane
from stormlens.archive.scenes import Scenes, stored_scenes
from stormlens.archive.schema import RADAR_SECTOR, radar_rows
from stormlens.archive.sector import scenes_like_mesoscale
from stormlens.archive.storage import NOTES
from stormlens.archive.store import Store
from stormlens.archive.tables import read_table, table_bytes
from stormlens.archive.window import Window
from stormlens.errors import DamagedStoreError, without_secrets
from stormlens.kernels.jit import Array
from stormlens.readers import mrms, radar_files
from stormlens.readers.noaa_folders import WantedRain
from stormlens.readers.opening import modified_ms, version_of
from stormlens.readers.radar_files import RadarFrames, RainFile
from stormlens.readers.rain_units import Relation
from stormlens.readers.sources import find_files, first_few
from stormlens.runtime import selection
from stormlens.runtime.engine import Engine
from stormlens.runtime.inputs import Inputs
from stormlens.runtime.progress import log
from stormlens.settings import IngestRadar

SETTLED = f"{NOTES}/radar-files.parquet"
KNOWN: dict[str, Any] = {"url": str, "version": str, "time": "int64", "settled": bool}
ADDRESS = np.dtype([("file", object), ("position", np.int64)])


class RadarFiles(Inputs):
    """A frame is settled once the archive has it, or one from a later file."""

    def __init__(
        self, sources: list[str], settings: IngestRadar, engine: Engine, target: Store
    ) -> None:
        super().__init__(target.storage)
        self._settings, self._engine = settings, engine
        self._where = first_few(sources)
        self._passed_over = 0
        self._changed: set[tuple[str, int]] = set()
        self._versions: dict[str, str] = {}
        table = read_table(target.storage, SETTLED)
        self._before = pd.DataFrame(columns=[*KNOWN]).astype(KNOWN) if table is None else table
        self._files = self._find(sources, target)
        self.plane, self.shape = self._choose_grid(target)
        for file in self._files:
            if file.plane and (difference := self.plane.difference(file.plane)):
                self.reject([radar_files.on_other_grid(file.url, difference)])
        self._frames = self._list_frames()

    def slabs(self, target: Store) -> Iterator[Scenes]:
        if not len(frames := self._chosen()):
            raise self._nothing()
        for start in range(0, len(frames), selection.SLAB_SCENES):
            yield self._scenes(frames.iloc[start : start + selection.SLAB_SCENES])

    def compare_with_stored(self, target: Store) -> None:
        """Finds the frames that a new or rewritten file gives otherwise than the archive has."""
        if RADAR_SECTOR not in target.indexes:
            return
        index, frames = target.index(None), self._frames[self._in_window(self._frames["time"])]
        frames = frames[~frames["settled"]].sort_values(["file", "position"])
        read_before = self._before["url"][self._before["settled"]].unique()
        for start in range(0, len(frames), selection.SLAB_SCENES):
            offered = self._scenes(some := frames.iloc[start : start + selection.SLAB_SCENES])
            slots, rows = stored_versions(index, offered.rows["time"])
            rewritten = some["url"].isin(read_before).to_numpy()
            later = offered.rows["rain_issued"] >= rows["rain_issued"]
            rivals = (slots != NO_SLOT) & (later | rewritten)
            sides = offered.take(rivals), stored_scenes(index.sector, slots[rivals], rows[rivals])
            size = scenes_like_mesoscale(self.shape, 4)
            pairs = list(zip(*(side.split(size) for side in sides), strict=True))
            self._changed.update(*self.inspect(self._engine, _differing, pairs, "batches"))

    def remember_settled(self, target: Store) -> None:
        frames = self._frames[self._usable(self._frames)]
        chosen = frames["time"].isin(self._chosen()["time"])
        now = frames.assign(settled=frames["settled"] | chosen)[[*KNOWN]]
        others = self._before[~self._before["url"].isin(now["url"].unique())]
        table = pd.concat([others, now[now["version"] != ""]]).sort_values(["url", "time"])
        if not (table := table.reset_index(drop=True).astype(KNOWN)).equals(self._before):
            target.storage.put({SETTLED: table_bytes(table)})

    def report(self) -> None:
        if self._passed_over:
            log.info("passed over %s of other kinds", counted(self._passed_over, "file"))
        super().report()

    def _find(self, sources: list[str], target: Store) -> list[RainFile]:
        files, unknown, known = [], [], self._complete_files(target)
        wanted = WantedRain(mrms.RATE.name, *selection.time_window(self._settings))
        # Other ways of reading a file may give other frames.
        manner = repr(
            [getattr(self._settings, key) for key in ("variable", "units", "accumulation")]
        )
        for found in find_files(sources, wanted):
            url, suffixes = found.url, (*radar_files.CF_SUFFIXES, *mrms.SUFFIXES)
            is_cf = url.lower().endswith(radar_files.CF_SUFFIXES)
            named = None if is_cf else mrms.identify(url, mrms.RATE)
            if not found.named and (isinstance(named, str) or not found.has_suffix(suffixes)):
                self._passed_over += 1
            elif isinstance(named, mrms.RadarFile) and not self._in_window(named.time_ms):
                continue
            elif url not in self._versions and self.is_usable(url):
                version = str(found.listed_bytes or version_of(url) or "")
                self._versions[url] = version and f"{version} {manner}"
                if isinstance(named, mrms.RadarFile):
                    files.append(RainFile(url, np.array([named.time_ms])))
                elif (times := known.get((_as_noted(url), self._versions[url]))) is not None:
                    files.append(RainFile(url, times))
                else:
                    unknown.append(url)
        return files + self._inspected(unknown)

    def _inspected(self, urls: list[str]) -> list[RainFile]:
        return self.inspect(self._engine, partial(radar_files.inspect, self._settings), urls)

    def _complete_files(self, target: Store) -> dict[Any, Array]:
        """The times of the files that have nothing left to give, by URL and version."""
        before = self._before
        if RADAR_SECTOR not in target.indexes or target.has_losses():
            return {}
        index = target.index(None)
        times = before["time"].to_numpy()
        stored = np.isin(times, index.column("time")[index.current()])
        done = (before["settled"].to_numpy() & stored) | ~self._in_window(times)
        if self._settings.every:  # a period that has its frame needs no other
            periods = times // selection.period_ms(self._settings)
            first = pd.Series(times).groupby(periods).transform("min").to_numpy()
            done |= np.isin(first, times[done & stored]) & (times != first)
        files = before.groupby(["url", "version"]).indices
        return {key: times[rows] for key, rows in files.items() if done[rows].all()}

    def _choose_grid(self, target: Store) -> tuple[Plane, tuple[int, int]]:
        if target.manifest.plane and RADAR_SECTOR in target.indexes:
            return target.manifest.plane, target.index(None).sector.shape
        seen = [file for file in self._files if file.plane]
        for file in self._files:
            seen = seen or self._inspected([file.url])
        votes: Counter[str] = Counter()
        for file in seen:
            votes[file.plane.model_dump_json() if file.plane else ""] += len(file.times)
        if not votes:
            raise self._nothing()
        plane = Plane.model_validate_json(votes.most_common(1)[0][0])
        window = selection.radar_window(self._settings.bbox, plane, plane.shape)
        return plane.model_copy(update={"corner": (window.top, window.left)}), window.shape

    def _list_frames(self) -> pd.DataFrame:
        """By time, and of one time from the file that was written last."""
        files, counts = self._files, [len(file.times) for file in self._files]
        frames = pd.DataFrame(
            {
                "url": [_as_noted(file.url) for file in files],
                "version": [self._versions[file.url] for file in files],
                "issued": [modified_ms(file.url) for file in files],
                "file": range(len(files)),
            }
        ).astype({"url": str, "version": str})
        frames = frames.iloc[np.repeat(np.arange(len(files)), counts)]
        frames["position"] = frames.groupby("file").cumcount()
        frames["time"] = np.concatenate([np.empty(0, np.int64), *(file.times for file in files)])
        keys = ["url", "version", "time"]
        settled = pd.MultiIndex.from_frame(self._before[self._before["settled"]][keys])
        frames["settled"] = pd.MultiIndex.from_frame(frames[keys]).isin(settled)
        return frames.sort_values(["time", "issued", "url", "file", "position"], ignore_index=True)

    def _usable(self, frames: pd.DataFrame) -> Any:
        bad = [number for number, file in enumerate(self._files) if file.url in self.set_aside]
        return ~frames["file"].isin(bad)

    def _in_window(self, times: Any) -> Any:
        start, end = selection.time_window(self._settings)
        return (times >= start) & (times < end)

    def _chosen(self) -> pd.DataFrame:
        frames: pd.DataFrame = self._frames[
            self._usable(self._frames) & self._in_window(self._frames["time"])
        ]
        frames = frames.drop_duplicates("time", keep="last")
        times = frames["time"].to_numpy()
        return frames.iloc[selection.best_of_each_period(times, 0 * times, self._settings)]

    def _scenes(self, frames: pd.DataFrame) -> RadarFrames:
        rows, addresses = radar_rows(frames["time"].to_numpy()), np.empty(len(frames), ADDRESS)
        rows["rain_issued"], addresses["position"] = frames["issued"], frames["position"]
        files = (self._files[number] for number in frames["file"].tolist())
        addresses["file"] = np.fromiter(files, object, len(frames))
        if self._changed:
            pairs = zip(addresses["file"], frames["time"], strict=True)
            changed = [(file.url, time) in self._changed for file, time in pairs]
            rows["revision"][changed] = np.iinfo(rows["revision"].dtype).max
        factor, exponent = self._settings.z_r
        relation = Relation(factor, exponent, self._settings.no_echo)
        return RadarFrames(RADAR_SECTOR, self.shape, rows, addresses, self.plane, relation)

    def _nothing(self) -> Exception:
        others = f" It has {counted(self._passed_over, 'file')} of other kinds."
        return self.nothing_usable(
            f"{self._where} has no usable frame of radar{selection.describe(self._settings)}."
            + others * bool(self._passed_over)
        )


def _as_noted(url: str) -> str:
    """For a table, which takes only valid UTF-8."""
    return without_secrets(os.fsencode(url).decode(errors="backslashreplace"))


def _differing(sides: tuple[Scenes, Scenes]) -> list[tuple[str, int]]:
    """The URL and time of each offered frame that is not as the stored one."""
    offered, whole = sides[0], Window.whole(sides[0].shape)
    try:
        new, old = (side.read(["rain_rate"], whole)["rain_rate"] for side in sides)
        same = ((new == old) | ((new != new) & (old != old))).all(axis=(1, 2))
    except DamagedStoreError:  # it is noted, and will be repaired from these files
        return []
    frames = zip(
        offered.addresses["file"][~same], offered.rows["time"][~same].tolist(), strict=True
    )
    return [(file.url, time) for file, time in frames]
