"""Looking at what a command left on disk."""

import stormlens


def loaded(store, sector=None):
    return stormlens.open(store, sector).compute(scheduler="synchronous")


def snapshot(folder):
    """Every file's content; a lock file holds none."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}
