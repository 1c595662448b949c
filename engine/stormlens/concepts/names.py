"""names.csv, in which users name the concepts."""

import hashlib

from stormlens.archive.storage import NOTES, Storage
from stormlens.readers.user_tables import csv_bytes, read_rows
from stormlens.runtime.progress import log

NAMES, OWNER = "names.csv", f"{NOTES}/named-concepts"
LONGEST_NAME, MOST_CONCEPTS = 200, 256


def read_names(folder: Storage, count: int | None) -> dict[int, str]:
    """By number, those that have one. `count` is how many concepts there are, if that is known."""
    if not folder.has(NAMES):
        return {}
    names: dict[int, str] = {}
    for row in read_rows(folder.place(NAMES), "a table of names", ["concept", "name"]):
        number = row.ordinal("concept", count or MOST_CONCEPTS)
        if len(name := " ".join(row["name"].split())) > LONGEST_NAME:
            raise row.error(f"a name may have up to {LONGEST_NAME} characters.")
        if name and names.setdefault(number, name) != name:
            raise row.error(f"concept {number} has another name further up.")
    return names


def names_of(folder: Storage, count: int, concepts: str) -> dict[int, str]:
    """Empty if the file was written for other concepts than those with this key."""
    return read_names(folder, count) if _owner(folder) == concepts else {}


def hand_over(folder: Storage, count: int, concepts: str) -> None:
    """Leaves a blank file for new concepts. The names of earlier ones are kept apart."""
    if _owner(folder) == concepts and folder.has(NAMES):
        return
    if read_names(folder, None):
        kept = f"names-{hashlib.sha256(content := folder.get(NAMES)).hexdigest()[:8]}.csv"
        folder.put({kept: content})
        log.warning(
            "These are new concepts. The old ones' names are now in %s.", folder.place(kept)
        )
    folder.put({NAMES: names_file({}, count)})
    folder.put({OWNER: concepts.encode()})


def names_file(names: dict[int, str], count: int) -> bytes:
    return csv_bytes(["concept", "name"], [(n, names.get(n, "")) for n in range(1, count + 1)])


def _owner(folder: Storage) -> str:
    return folder.get(OWNER).decode(errors="replace") if folder.has(OWNER) else ""
