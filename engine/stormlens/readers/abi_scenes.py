"""ABI files paired into scenes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from stormlens.archive.s3 import is_s3
from stormlens.archive.scenes import Pixels, Scenes
from stormlens.archive.schema import ARCHIVE, INFRARED, POSITION, SAME_PLACE, VISIBLE, Layer
from stormlens.archive.window import Shape, Window
from stormlens.errors import BadFiles, FileFormatError, PassingFileError
from stormlens.kernels.calibration import MISSING_COUNT
from stormlens.kernels.jit import Array, Empty
from stormlens.readers.abi import Header, read_band, read_header
from stormlens.readers.abi_names import AbiFile

BANDS = (INFRARED, VISIBLE)
FILES = np.dtype([(layer.name, object) for layer in BANDS])


def pair_bands(sector: str, shape: Shape, files: Iterable[AbiFile]) -> "FileScenes":
    """One scene for each start time, with the latest issue of each band."""
    latest = {(file.time_ms, file.band): file for file in sorted(files)}
    times = np.unique(np.fromiter((time for time, _ in latest), np.int64, len(latest)))
    rows, addresses = ARCHIVE.blank_rows(len(times)), np.full(len(times), None, FILES)
    rows["time"] = times
    for layer in BANDS:
        band = [file for file in latest.values() if file.band == layer.name]
        places = np.searchsorted(times, [file.time_ms for file in band])
        rows["layers"][places] |= layer.bit
        rows[f"{layer.name}_issued"][places] = [file.issued_ms for file in band]
        addresses[layer.name][places] = np.fromiter(band, object, len(band))
    return FileScenes(sector, shape, rows, addresses)


@dataclass(frozen=True)
class FileScenes(Scenes):
    """Addresses are each band's AbiFile. Reading fills in the rows' position and calibration."""

    @property
    def is_downloaded(self) -> bool:
        return any(file and is_s3(file.url) for files in self.addresses.tolist() for file in files)

    def read(self, variables: Sequence[str], window: Window, empty: Empty = np.empty) -> Pixels:
        pixels: dict[str, Array] = {}
        with BadFiles() as bad:
            for layer in BANDS:
                if any(variable.name in variables for variable in layer.variables):
                    pixels |= self._read_band(layer, window, empty, bad)
        return pixels

    def pass_over_visible(self) -> None:
        with BadFiles() as bad:
            for file in self.addresses[VISIBLE.name][VISIBLE.within(self.rows)]:
                if "://" not in file.url:  # a check alone is not worth a download
                    with bad.noted():
                        read_header(file)

    def _read_band(
        self, layer: Layer, window: Window, empty: Empty, bad: BadFiles
    ) -> dict[str, Array]:
        counted, flagged = layer.variables
        shape = (len(self), *window.zoomed(counted.zoom).shape)
        counts, quality = empty(shape, np.uint16), None
        present = layer.within(self.rows)
        counts[~present] = MISSING_COUNT
        for scene in np.flatnonzero(present):
            file, row = self.addresses[layer.name][scene], self.rows[scene]
            with bad.noted():
                flags = read_band(file, window, counts[scene], partial(self._adopt, row))
                if flags is not None:
                    quality = np.zeros(shape, np.uint8) if quality is None else quality
                    quality[scene] = flags
                    row[f"{layer.name}_flagged"] = np.count_nonzero(flags)
        if quality is None:
            quality = np.broadcast_to(np.uint8(0), shape)
        return {counted.name: counts, flagged.name: quality}

    def _adopt(self, row: np.void, band: Header) -> None:
        if band.shape != self.shape:
            raise FileFormatError(
                f"has {band.shape} pixels at 2 km, where {self.sector} has {self.shape}. "
                "Scenes of another size need a store of their own."
            )
        # NaN, where no band has been read yet, compares false.
        if any(abs(band.columns[c.name] - row[c.name]) >= SAME_PLACE for c in POSITION):
            raise PassingFileError("does not cover the same area as the scan's other channel.")
        for name, value in band.columns.items():
            row[name] = value
