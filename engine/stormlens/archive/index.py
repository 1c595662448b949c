"""A sector's table of scenes: one row a slot, one Zarr array a column, read a page at a time."""

from collections.abc import Iterable, Iterator

import numpy as np

from stormlens.archive import codec
from stormlens.archive.sector import Sector
from stormlens.kernels.jit import Array

PAGE_ROWS = 16_384
SHUFFLE = "shuffle"


def find(sorted_times: Array, times: Array) -> tuple[Array, Array]:
    """Which of `times` occur in `sorted_times`, and where those do."""
    places = np.searchsorted(sorted_times, times)
    found = places < len(sorted_times)
    found[found] = sorted_times[places[found]] == times[found]
    return found, places[found]


def _by_page(slots: Array) -> Iterator[tuple[int, Array, Array]]:
    order = np.argsort(slots, kind="stable")
    numbers, places = np.divmod(slots[order], PAGE_ROWS)
    starts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(slots)], strict=False):
        yield int(numbers[start]), order[start:stop], places[start:stop]


class Index:
    def __init__(self, sector: Sector, length: int) -> None:
        self.sector = sector
        self.length = length
        self._pages: dict[tuple[str, int], Array] = {}

    def column(self, name: str) -> Array:
        numbers = range(max(-(-self.length // PAGE_ROWS), 1))
        return np.concatenate([self._page(name, number) for number in numbers])[: self.length]

    def current(self) -> Array:
        """The slots of the whole scenes, in time order, each in its latest revision."""
        # A writer sets `layers` last, so it is read first.
        used = np.flatnonzero(self.column("layers"))
        times = self.column("time")[used]
        if (np.diff(times) > 0).all():
            return used
        order = np.lexsort((self.column("revision")[used], times))
        latest: Array = used[order[np.append(np.diff(times[order]) != 0, True)]]
        return latest

    def rows(self, slots: Array, names: Iterable[str] | None = None) -> Array:
        """The rows at these slots; with `names`, other columns are left blank."""
        rows = self.sector.schema.blank_rows(len(slots))
        for number, members, places in _by_page(slots):
            part = rows[members]
            for name in names or self.sector.schema.columns:
                part[name] = self._page(name, number)[places]
            rows[members] = part
        return rows

    def write(self, slots: Array, rows: Array) -> None:
        """Store rows so that a crash at any point leaves each one as it was, or as given."""
        length = max(self.length, int(slots.max()) + 1)
        pages = list(_by_page(slots))
        grown = range(self.length // PAGE_ROWS, -(-length // PAGE_ROWS))
        others = [name for name in self.sector.schema.columns if name != "layers"]
        for names in (others, ["layers"]):
            changed = {(name, number) for name in names for number in grown if length > self.length}
            for name in names:
                for number, members, places in pages:
                    page, values = self._page(name, number), rows[name][members]
                    if page[places].tobytes() != values.tobytes():
                        page[places] = values
                        changed.add((name, number))
            self.sector.storage.put(
                {self._key(*page): codec.encode(self._page(*page), SHUFFLE) for page in changed}
            )
        self.length = length

    def _page(self, name: str, number: int) -> Array:
        if (name, number) not in self._pages:
            column = self.sector.schema.columns[name]
            page = np.empty(PAGE_ROWS, column.dtype)
            filled = max(self.length - number * PAGE_ROWS, 0)
            if filled:
                with codec.naming_loss(f"The list of {self.sector.name} scenes"):
                    codec.load(self.sector.storage, self._key(name, number), page)
            page[filled:] = column.fill  # whatever a killed run left past the end
            self._pages[name, number] = page
        return self._pages[name, number]

    def _key(self, name: str, number: int) -> str:
        return f"{self.sector.name}/{name}/c.{number}"
