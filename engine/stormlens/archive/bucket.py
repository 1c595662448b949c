"""A store on S3. Each object appears whole, and the lock is a lease that its holder renews."""

import json
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from stormlens.archive import s3
from stormlens.archive.storage import LARGEST_DOCUMENT_BYTES, LOCK, Content, Storage
from stormlens.errors import StormlensError

LEASE_SECONDS = 60
RENEWALS_A_LEASE = 6
REQUESTS_AT_ONCE = 16


class _Lease(NamedTuple):
    token: str
    seconds_left: float
    etag: str


@dataclass(frozen=True)
class Bucket(Storage):
    def get(self, key: str, most_bytes: int = LARGEST_DOCUMENT_BYTES) -> bytes:
        def read(answer: s3.Answer) -> bytes:
            if answer.size > most_bytes:
                raise self._too_large(key, answer.size)
            return bytes(answer.body.read())

        return s3.fetch(self.place(key), read)

    def has(self, key: str) -> bool:
        return s3.exists(self.place(key))

    def names(self, folder: str) -> list[str]:
        prefix = self.place(folder).rstrip("/") + "/"
        found = (url.removeprefix(prefix).rstrip("/") for url, _ in s3.listing(prefix, "/"))
        return [name for name in found if name]  # a console makes a folder as an empty object

    def put(self, objects: Mapping[str, Content]) -> None:
        def put_one(key: str) -> None:
            content = objects[key]
            s3.put(self.place(key), content if isinstance(content, bytes) else b"".join(content))

        if objects:
            self._require_lease()
            _together(put_one, objects)

    def mark(self, key: str) -> None:
        with suppress(OSError, StormlensError):
            s3.put(self.place(key), b"")

    def delete(self, keys: Iterable[str]) -> None:
        for url in map(self.place, keys):
            self._require_lease()
            _together(s3.delete, [url, *(inner for inner, _ in s3.listing(f"{url}/"))])

    @contextmanager
    def locked(self) -> Iterator[Self]:
        held, done = replace(self, token=uuid.uuid4().hex), threading.Event()
        if not held._claim(LEASE_SECONDS, from_others=True):
            raise self._busy(f"If that run is dead, its lease ends within {LEASE_SECONDS} s.")
        renewing = threading.Thread(target=held._renew, args=(done,), daemon=True)
        renewing.start()
        try:
            yield held
        finally:
            done.set()
            renewing.join()
            with suppress(OSError, StormlensError):  # the lease then ends by itself
                if held.is_vacant():
                    held.delete([LOCK])
                else:
                    held._claim(0)

    def _renew(self, done: threading.Event) -> None:
        while not done.wait(LEASE_SECONDS / RENEWALS_A_LEASE):
            with suppress(OSError, StormlensError):  # a write finds out if the lease has ended
                self._claim(LEASE_SECONDS)

    def _claim(self, seconds: float, from_others: bool = False) -> bool:
        """Write the lease, unless someone else has it, or gets there first."""
        lease = self._lease()
        free = from_others and not (lease and lease.seconds_left > 0)
        if not free and not self._is_mine(lease):
            return False
        content = {"token": self.token, "seconds": seconds, "written": time.time()}
        condition = {"IfMatch": lease.etag} if lease else {"IfNoneMatch": "*"}
        try:
            s3.put(self.place(LOCK), json.dumps(content).encode(), **condition)
        except (s3.ConflictError, FileNotFoundError):
            return self._is_mine(self._lease())  # a retry conflicts with its own first attempt
        return True

    def _is_mine(self, lease: _Lease | None) -> bool:
        return bool(lease and lease.token == self.token)

    def _require_lease(self) -> None:
        lease = self._lease()
        if not lease or lease.token != self.token or lease.seconds_left <= 0:
            raise StormlensError(
                f"This run's lease on {self.root} has ended, as happens when it is suspended or "
                "cut off. Run the same command again."
            )

    def _lease(self) -> _Lease | None:
        def read(answer: s3.Answer) -> _Lease:
            try:
                content = json.loads(answer.body.read())
                left = content["seconds"] and content["seconds"] - answer.age_seconds()
                return _Lease(content["token"], left, answer.etag)
            except (ValueError, KeyError, TypeError):  # the lock file of a store copied from a disk
                return _Lease("", 0, answer.etag)

        try:
            return s3.fetch(self.place(LOCK), read)
        except FileNotFoundError:
            return None


def _together(request: Callable[[str], None], names: Iterable[str]) -> None:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        list(pool.map(request, names))
