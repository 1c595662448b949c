"""Requests to S3, with time-outs and bounded retries. No error repeats what could be secret."""

import errno
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import IO, Any, NamedTuple

from stormlens.errors import StormlensError, UsageError
from stormlens.extras import how_to_install

SCHEME = "s3://"
NOAA_ENDPOINT = "STORMLENS_NOAA_ENDPOINT_URL"
CONNECT_SECONDS, READ_SECONDS = 10, 30
ATTEMPTS = 5
PAGE_KEYS = 1000
CONNECTIONS = 64
REFUSALS = ("AccessDenied", "InvalidObjectState", "403")
_MAKING_A_CLIENT = threading.Lock()


class ConflictError(Exception):
    """The condition of a write did not hold."""


class Answer(NamedTuple):
    body: Any
    size: int
    etag: str
    headers: dict[str, str]

    def age_seconds(self) -> float:
        """By the server's clock alone, so that no two machines need agree on the time."""
        # Some servers send the date twice, which arrives as one header.
        now, written = (
            parsedate_to_datetime(self.headers[name].partition("GMT")[0] + "GMT")
            for name in ("date", "last-modified")
        )
        return (now - written).total_seconds()


class Entry(NamedTuple):
    url: str
    size: int | None
    """None where the URL stands for all that start so."""


def is_s3(place: object) -> bool:
    return str(place).startswith(SCHEME)


def is_noaa(url: str) -> bool:
    return bool(re.match(r"s3://noaa-(?:goes\d\d|mrms-pds)(?:/|$)", url))


def fetch[Result](url: str, read: Callable[[Answer], Result]) -> Result:
    """botocore retries a request, but not a body that breaks off; `read` is then called again."""
    with _requesting(url) as (client, bucket, key):
        from botocore.exceptions import HTTPClientError, IncompleteReadError
        from urllib3.exceptions import SSLError  # which botocore lets through from a body

        attempts_left = _attempts()
        while True:
            reply = client.get_object(Bucket=bucket, Key=key)
            headers = reply["ResponseMetadata"]["HTTPHeaders"]
            try:
                return read(Answer(reply["Body"], reply["ContentLength"], reply["ETag"], headers))
            except (HTTPClientError, IncompleteReadError, SSLError):
                attempts_left -= 1
                if not attempts_left:
                    raise
            finally:
                reply["Body"].close()


def download(url: str, target: IO[bytes], most_bytes: int) -> str:
    """Fill `target` with an object, and return its version."""

    def copy(answer: Answer) -> str:
        if answer.size > most_bytes:
            raise OSError(errno.EFBIG, f"it has {answer.size:,} bytes, over {most_bytes:,}")
        target.seek(0)
        target.truncate()
        while part := answer.body.read(1 << 23):
            try:
                target.write(part)
            except OSError as error:  # not the object's fault
                raise StormlensError(
                    f"{url} does not fit in TMPDIR: {error.strerror}. Make room there."
                ) from None
        return _version(answer.headers)

    return fetch(url, copy)


def version(url: str) -> str:
    """Changes whenever the object is written."""
    with _requesting(url) as (client, bucket, key):
        reply = client.head_object(Bucket=bucket, Key=key)
    return _version(reply["ResponseMetadata"]["HTTPHeaders"])


def _version(headers: dict[str, str]) -> str:
    return f"{headers['etag']} {headers['last-modified']}"


def put(url: str, content: bytes, **condition: str) -> None:
    with _requesting(url) as (client, bucket, key):
        client.put_object(Bucket=bucket, Key=key, Body=content, **condition)


def delete(url: str) -> None:
    with _requesting(url) as (client, bucket, key):
        client.delete_object(Bucket=bucket, Key=key)


def listing(prefix: str, delimiter: str = "") -> Iterator[Entry]:
    """The objects that start so, page by page, grouped as far as the delimiter."""
    with _requesting(prefix) as (client, bucket, key):
        query = {"Bucket": bucket, "Prefix": key, "MaxKeys": PAGE_KEYS}
        query |= {"Delimiter": delimiter} if delimiter else {}
        for page in client.get_paginator("list_objects_v2").paginate(**query):
            for kind, field in (("Contents", "Key"), ("CommonPrefixes", "Prefix")):
                for entry in page.get(kind, ()):
                    yield Entry(f"{SCHEME}{bucket}/{entry[field]}", entry.get("Size"))


def exists(url: str) -> bool:
    try:
        return bool(url.removeprefix(SCHEME).partition("/")[2] and version(url))
    except FileNotFoundError:
        return False


@contextmanager
def _requesting(url: str) -> Iterator[tuple[Any, str, str]]:
    bucket, _, key = url.removeprefix(SCHEME).partition("/")
    if not re.fullmatch(r"[\w.-]+", bucket):
        raise UsageError(
            "An S3 URL is s3://BUCKET/KEY, with no keys or port in it. Give those in "
            "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    try:
        from botocore import exceptions
        from urllib3.exceptions import SSLError
    except ImportError:
        raise UsageError(f"S3 needs botocore. {how_to_install('s3')}") from None
    try:
        setup = tuple(os.environ.get(name) for name in ("AWS_ENDPOINT_URL", "AWS_PROFILE"))
        with _MAKING_A_CLIENT:
            client = _client(is_noaa(url), os.environ.get(NOAA_ENDPOINT), _attempts(), setup)
        yield client, bucket, key
    except exceptions.ClientError as error:
        raise _explained(url, bucket, error.response) from None
    except exceptions.NoCredentialsError:
        raise StormlensError(
            f"{url} needs credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
            "AWS_PROFILE, wherever stormlens and its workers run."
        ) from None
    except (exceptions.BotoCoreError, SSLError) as error:  # its text can quote a header
        raise StormlensError(
            f"{url} could not be reached ({type(error).__name__}). Check the network and the AWS "
            "settings, then run the same command again."
        ) from None


def _explained(url: str, bucket: str, reply: dict[str, Any]) -> Exception:
    code, status = reply.get("Error", {}).get("Code"), reply["ResponseMetadata"]["HTTPStatusCode"]
    if code == "NoSuchBucket":
        return UsageError(f"There is no bucket {bucket}. Check the URL.")
    if status == 404:
        return FileNotFoundError(errno.ENOENT, "No such object", url)
    if status in (409, 412):
        return ConflictError(url)
    if code in REFUSALS:
        return PermissionError(errno.EACCES, f"S3 refuses access ({code})", url)
    advice = "Run the same command again later" if status >= 500 else "Check the AWS settings"
    return StormlensError(f"S3 answers {url} with HTTP {status} ({code}). {advice}.")


def _attempts() -> int:
    given = os.environ.get("AWS_MAX_ATTEMPTS", "")
    return max(int(given), 1) if given.isdecimal() else ATTEMPTS


@lru_cache(maxsize=4)
def _client(public: bool, noaa_endpoint: str | None, attempts: int, setup: object) -> Any:
    import botocore.config
    import botocore.session

    session = botocore.session.Session()
    # Parsing each listed object's date would be most of the cost of a listing.
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
    config = botocore.config.Config(
        signature_version=botocore.UNSIGNED if public else None,
        region_name="us-east-1" if public else None,
        connect_timeout=CONNECT_SECONDS,
        read_timeout=READ_SECONDS,
        retries={"mode": "standard", "total_max_attempts": attempts},
        max_pool_connections=CONNECTIONS,
        # Chunks carry their own checksum, and not every server knows Amazon's.
        request_checksum_calculation="when_required",
    )
    try:
        endpoint = noaa_endpoint if public else None
        return session.create_client("s3", endpoint_url=endpoint, config=config)
    except ValueError:
        raise UsageError("The S3 endpoint or region is not valid. Check the settings.") from None
