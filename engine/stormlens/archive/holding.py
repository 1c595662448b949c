"""Locks: one for a command, or all that a job needs from its start to its end."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar

from stormlens.archive.storage import Storage

_reserved: ContextVar[Mapping[str, Storage]] = ContextVar("reserved")


def holding(storage: Storage) -> AbstractContextManager[Storage]:
    """The storage, locked and writable."""
    reserved = _reserved.get({}).get(storage.identity)
    return nullcontext(reserved) if reserved else storage.locked()


@contextmanager
def reserving(storages: Iterable[Storage]) -> Iterator[None]:
    """Lock them all now, for the commands that run within the block."""
    distinct = {storage.identity: storage for storage in storages}
    with ExitStack() as stack:
        held = {name: stack.enter_context(holding(storage)) for name, storage in distinct.items()}
        stack.callback(_reserved.reset, _reserved.set({**_reserved.get({}), **held}))
        yield
