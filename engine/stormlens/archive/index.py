"""A sector's table of scenes: one row a slot, one Zarr array a column, read a page at a time."""

from collections.abc import Iterable, Iterator

import numpy as np

from stormlens.archive import codec
from stormlens.archive.schema import END_OF_TIME, NO_TIME
from stormlens.archive.sector import Sector
from stormlens.errors import DamagedStoreError
from stormlens.kernels.jit import Array

PAGE_ROWS = 16_384
KEY_COLUMNS = ("layers", "time", "revision")
MOST_SPARE_PAGES = 128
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
        values = np.concatenate([self._page(name, number) for number in numbers])
        self._forget_pages()
        return values[: self.length]

    def current(self, start_ms: int = NO_TIME, end_ms: int = END_OF_TIME) -> Array:
        """The slots of the whole scenes, in time order, each in its latest revision."""
        layers, times = self.column("layers"), self.column("time")
        used = np.flatnonzero((layers != 0) & (times >= start_ms) & (times < end_ms))
        times = times[used]
        if (np.diff(times) > 0).all():
            return used
        order = np.lexsort((self.column("revision")[used], times))
        latest: Array = used[order[np.append(np.diff(times[order]) != 0, True)]]
        return latest

    def rows(self, slots: Array, names: Iterable[str] | None = None) -> Array:
        """The rows at these slots; with `names`, other columns are left blank."""
        schema = self.sector.schema
        rows = schema.blank_rows(len(slots))
        for number, members, places in _by_page(slots):
            part = rows[members]
            # A writer sets `layers` last, so it is read first.
            for name in ("layers", *(names or schema.columns)):
                part[name] = self._page(name, number)[places]
            rows[members] = part
            self._forget_pages()
        for layer in schema.layers:  # a killed run may have described a layer that it never showed
            if (absent := ~layer.within(rows)).any():
                for column in layer.columns:
                    rows[column.name][absent] = column.fill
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
        self._forget_pages()

    def _forget_pages(self) -> None:
        """Only the columns that find a scene stay in memory for the whole store."""
        spare = [key for key in self._pages if key[0] not in KEY_COLUMNS]
        for key in spare[:-MOST_SPARE_PAGES]:
            del self._pages[key]

    def _page(self, name: str, number: int) -> Array:
        if (name, number) not in self._pages:
            column = self.sector.schema.columns[name]
            page = np.empty(PAGE_ROWS, column.dtype)
            filled = max(self.length - number * PAGE_ROWS, 0)
            if filled:
                try:
                    codec.load(self.sector.storage, self._key(name, number), page)
                except DamagedStoreError as error:
                    raise codec.loss_of(f"The list of {self.sector.name} scenes", error) from None
            page[filled:] = column.fill  # whatever a killed run left past the end
            self._pages[name, number] = page
        return self._pages[name, number]

    def _key(self, name: str, number: int) -> str:
        return f"{self.sector.name}/{name}/c.{number}"
