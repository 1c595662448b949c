"""Looking at what a command left on disk."""

import stormlens


def loaded(store, sector=None):
    return stormlens.open(store, sector).compute(scheduler="synchronous")


def snapshot(folder):
    """Every file's content; a lock file holds none."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def published(report):
    """A report's files, without what it keeps for the next one."""
    return {path: content for path, content in snapshot(report).items() if len(path.parts) == 1}


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def cut(path):
    path.write_bytes(path.read_bytes()[:-9])
