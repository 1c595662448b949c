"""The objects under an S3 URL or glob, found with few requests, and many at a time."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from glob import has_magic
from itertools import takewhile

from fsspec.utils import glob_translate

from stormlens.archive import s3
from stormlens.archive.bucket import REQUESTS_AT_ONCE
from stormlens.errors import UsageError
from stormlens.readers.noaa_folders import Wanted


def search(source: str, wanted: Wanted) -> Iterator[s3.Entry]:
    pattern = source.rstrip("/").split("/")
    top = "/".join(takewhile(lambda part: not has_magic(part), pattern))
    if not has_magic(source):
        yield from _walk(top, wanted, [])
        return
    matching = re.compile("|".join(glob_translate("/".join(pattern) + end) for end in ("", "/**")))
    leading = list(takewhile(lambda part: "**" not in part, pattern))
    yield from (entry for entry in _walk(top, wanted, leading) if matching.match(entry.url))


def _walk(top: str, wanted: Wanted, pattern: list[str]) -> Iterator[s3.Entry]:
    def entries(prefix: str) -> Iterable[s3.Entry]:
        if not prefix.endswith("/"):  # a group of names within one folder
            return s3.listing(prefix)
        if (known := wanted.shortcuts(prefix[:-1])) is not None:
            return [s3.Entry(f"{folder}/", None) for folder in known]
        return s3.listing(prefix, wanted.delimiter(prefix[:-1]))

    def is_worth_entering(prefix: str) -> bool:
        folders = prefix.split("/")[:-1]
        return wanted.admits(prefix.rstrip("/")) and all(map(fnmatchcase, folders, pattern))

    waiting, seen = [f"{top}/"], False
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        while waiting:
            some, waiting = waiting[-4 * REQUESTS_AT_ONCE :], waiting[: -4 * REQUESTS_AT_ONCE]
            # A lone folder may be one of millions of files, so it is not held in memory.
            for listed in pool.map(list, map(entries, some)) if some[1:] else [entries(some[0])]:
                inner, is_store = [], False
                for entry in listed:
                    seen, is_store = True, is_store or entry.url.endswith("/zarr.json")
                    if entry.size is None:
                        inner.append(entry.url)
                    elif not entry.url.endswith("/"):
                        yield entry
                waiting += filter(is_worth_entering, [] if is_store else inner)
    if not seen:
        raise UsageError(f"{top} does not exist.")
