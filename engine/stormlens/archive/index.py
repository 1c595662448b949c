"""A sector's table of scenes: one row a slot, one Zarr array a column, read a page at a time."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from stormlens.archive import codec
from stormlens.archive.damage import Loss
from stormlens.archive.schema import END_OF_TIME, NO_TIME
from stormlens.archive.sector import Sector
from stormlens.archive.storage import NOTES, Content
from stormlens.errors import DamagedStoreError
from stormlens.kernels.jit import Array

PAGE_ROWS = 16_384
KEY_COLUMNS = ("layers", "time", "revision")
MOST_OTHER_PAGES = 128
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
        self.lost: dict[int, int] = {}
        """For a writer: bits of the layers that are damaged, by the number of their chunk."""
        self._pages: dict[tuple[str, int], Array] = {}

    @property
    def page_numbers(self) -> range:
        return range(max(-(-self.length // PAGE_ROWS), 1))

    def check_page(self, name: str, number: int) -> None:
        """Raises if it is damaged. A writer mends it instead."""
        self._page(name, number)
        self._forget_pages()

    def lost_layers(self, slots: Array) -> Array:
        """Bits of the layers that are damaged in each slot's chunk."""
        if not self.lost:
            return np.zeros(len(slots), np.uint16)
        numbers = (slots // self.sector.chunk[0]).tolist()
        return np.array([self.lost.get(number, 0) for number in numbers], np.uint16)

    def column(self, name: str) -> Array:
        values = np.concatenate([self._page(name, number) for number in self.page_numbers])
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
        names = self.sector.schema.columns
        changed = {(name, number) for name in names for number in grown if length > self.length}
        for name in names:
            for number, members, places in pages:
                page, values = self._page(name, number), rows[name][members]
                if page[places].tobytes() != values.tobytes():
                    page[places] = values
                    changed.add((name, number))
        self._save(changed)
        self.length = length
        self._forget_pages()

    def _forget_pages(self) -> None:
        """Only the columns that find a scene stay in memory for the whole store."""
        others = [key for key in self._pages if key[0] not in KEY_COLUMNS]
        for key in others[:-MOST_OTHER_PAGES]:
            del self._pages[key]

    def _save(self, pages: set[tuple[str, int]]) -> None:
        """`layers` goes last, as it is what shows a row."""
        first: dict[str, Content] = {}
        last: dict[str, Content] = {}
        for name, number in pages:
            content = codec.encode(self._page(name, number), SHUFFLE)
            (last if name == "layers" else first)[self._key(name, number)] = content
        for number in {number for _, number in pages}:
            columns = [self._page(name, number) for name in self.sector.schema.columns]
            spare = np.concatenate([column.view(np.uint8) for column in columns])
            first[self._spare_key(number)] = codec.encode(spare, "noshuffle")
        self.sector.storage.put(first)
        self.sector.storage.put(last)

    def _page(self, name: str, number: int) -> Array:
        if (name, number) not in self._pages:
            storage, sector = self.sector.storage, self.sector.name
            try:
                self._pages[name, number] = self._load(name, number)
            except DamagedStoreError as error:
                what, spare = f"The list of {sector} scenes", self._spare(number)
                if not spare:
                    raise DamagedStoreError(
                        f"{what} cannot be read: {error}. Restore that file from a backup, or "
                        "make the store again."
                    ) from None
                if not storage.token:
                    raise Loss(sector, name, number).error(storage, what, error) from None
                self._pages |= {(column, number): page for column, page in spare.items()}
                self._save({(column, number) for column in spare})
        return self._pages[name, number]

    def _load(self, name: str, number: int) -> Array:
        page = np.empty(PAGE_ROWS, self.sector.schema.columns[name].dtype)
        if self.length > number * PAGE_ROWS:
            codec.load(self.sector.storage, self._key(name, number), page)
        return self._trimmed(name, number, page)

    def _trimmed(self, name: str, number: int, page: Array) -> Array:
        """Without whatever a killed run left past the end."""
        page[max(self.length - number * PAGE_ROWS, 0) :] = self.sector.schema.columns[name].fill
        return page

    def _spare(self, number: int) -> dict[str, Array]:
        """Every column's page from the copy that a commit leaves; none unless it is up to date."""
        columns = self.sector.schema.columns
        layout = np.dtype([(name, column.dtype, PAGE_ROWS) for name, column in columns.items()])
        spare = np.empty(1, layout)
        try:
            codec.load(self.sector.storage, self._spare_key(number), spare)
        except DamagedStoreError:
            return {}
        pages = {name: self._trimmed(name, number, spare[name][0].copy()) for name in columns}
        for witness in ("layers", "revision"):
            with suppress(DamagedStoreError):
                if np.array_equal(self._load(witness, number), pages[witness]):
                    return pages
        return {}

    def _key(self, name: str, number: int) -> str:
        return f"{self.sector.name}/{name}/c.{number}"

    def _spare_key(self, number: int) -> str:
        return f"{NOTES}/spare/{self.sector.name}.{number}"
