"""Sources and stores on a loopback S3 server that is laid out like NOAA's buckets."""

import itertools
import json
import time
from collections import Counter

import pytest
import xarray
from urllib3.exceptions import SSLError

import stormlens
from stormlens.archive import bucket
from stormlens.archive import s3 as requests
from stormlens.archive.store import storage_at
from stormlens.archive.writer import writing
from stormlens.readers import opening
from tests.support.noaa_files import minutes, random_counts, write_abi, write_radar, write_scan
from tests.support.s3_server import KEY_ID, SECRET
from tests.support.stores import loaded, published

MESOSCALE, RADAR = "s3://noaa-goes16/ABI-L1b-RadM/", "s3://noaa-mrms-pds/CONUS/PrecipFlag_00.00/"
HOUR = {"start": "2021-06-01T18:00", "end": "2021-06-01T19:00"}


@pytest.fixture
def noaa(s3, tmp_path):
    """Three scans from 18:00 on, with others around them, in the buckets and in `in`."""
    for minute in (-1, 0, 1, 59, 60, 1440, 366 * 1440):
        s3.publish(*write_scan(tmp_path / "in", minute, seed=abs(minute)))
    s3.publish(*write_scan(tmp_path / "other", 0, sector="M2"))
    s3.publish(write_abi(tmp_path / "other", 7, random_counts(13)))
    s3.publish(*(write_radar(tmp_path / "radar", 6, minutes(m)) for m in (-1440, 0, 58)))
    stormlens.ingest_abi(tmp_path / "in", tmp_path / "local", **HOUR)
    s3.requests.clear()
    return s3


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)


def listed(server):
    return {request.prefix for request in server.requests if request.prefix is not None}


def test_only_the_needed_hours_and_channels_are_listed_without_a_signature(
    noaa, tmp_path, monkeypatch
):
    monkeypatch.setattr(requests, "PAGE_KEYS", 2)
    stormlens.ingest_abi(MESOSCALE, tmp_path / "archive", sector="G16-M1", **HOUR)
    assert loaded(tmp_path / "archive").identical(loaded(tmp_path / "local"))
    hour = "ABI-L1b-RadM/2021/152/18/"
    assert listed(noaa) == {hour, *(f"{hour}OR_ABI-L1b-RadM1-M6C{c}_G" for c in ("02", "13"))}
    stormlens.ingest_mrms(RADAR, tmp_path / "archive")
    stormlens.ingest_mrms(tmp_path / "radar", tmp_path / "local")
    assert loaded(tmp_path / "archive").identical(loaded(tmp_path / "local"))
    assert {p for p in listed(noaa) if "CONUS" in p} == {"CONUS/PrecipFlag_00.00/20210601/"}
    assert not any(request.signed for request in noaa.requests)

    noaa.requests.clear()
    assert (
        stormlens.ingest_abi(MESOSCALE, tmp_path / "archive", sector="G16-M1", **HOUR).written == 0
    )
    assert all(request.prefix for request in noaa.requests)


@pytest.mark.parametrize(
    ("source", "window", "scenes"),
    [
        ("s3://noaa-goes16", HOUR, 3),
        (MESOSCALE[:-1], {}, 7),
        (MESOSCALE, {"start": "2021-06-01T19:00"}, 3),
        (MESOSCALE, {"end": "2021-06-01T18:00"}, 1),
        (MESOSCALE, {"start": "2021-06-01T18:01", "end": "2022-01-01"}, 4),
        (f"{MESOSCALE}2021/152/18", {}, 3),
        (f"{MESOSCALE}2021/*/1[78]/*C13*", {}, 5),
        (f"{MESOSCALE}**/*_s2022*", {}, 1),
        (f"{MESOSCALE}2021/15?", {}, 6),
    ],
)
def test_folders_globs_and_open_windows(noaa, tmp_path, source, window, scenes):
    assert stormlens.ingest_abi(source, tmp_path / "a", sector="G16-M1", **window).written == scenes
    if "start" in window:
        assert not any("152/17" in prefix for prefix in listed(noaa))


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        ("s3://no-such-bucket/x/", 2, "no bucket no-such-bucket"),
        ("s3://noaa-goes16/ABI-L1b-Typo/", 2, "does not exist"),
        ("s3://noaa-goes19/ABI-L1b-RadM/", 1, "no usable ABI file"),
    ],
)
def test_a_wrong_source_is_named(s3, tmp_path, command, source, code, words):
    window = ("--start", HOUR["start"], "--end", HOUR["end"]) * (code == 1)
    ended, printed = command("ingest", "abi", source, "-o", tmp_path / "a", *window)
    assert (ended, words in printed, (tmp_path / "a").exists()) == (code, True, False)


def test_a_tiled_scene_is_downloaded_once(noaa, tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "LARGEST_IN_MEMORY_BYTES", 100)
    tiled = {"chunk_size": 6, "tile_size": 6, "sector": "G16-M1"}
    stormlens.ingest_abi(MESOSCALE, tmp_path / "a", **tiled, **HOUR)
    assert loaded(tmp_path / "a").identical(loaded(tmp_path / "local"))
    downloads = Counter(r.path for r in noaa.requests if r.method == "GET" and "C02" in r.path)
    assert list(downloads.values()) == [1, 1, 1]


def test_every_command_works_on_stores_in_a_bucket(noaa, storms, tmp_path, command):
    lab, local = noaa.private_bucket(), tmp_path / "local"
    stormlens.ingest_abi(MESOSCALE, f"{lab}/a/archive.zarr/", sector="G16-M1", **HOUR)
    for archive, tops, radar in (
        (f"{lab}/a/archive.zarr", f"{lab}/tops", RADAR),
        (local, tmp_path / "tops", tmp_path / "radar"),
    ):
        stormlens.ingest_mrms(radar, archive)
        stormlens.ot_detect(archive, tops, storms.model)
        assert stormlens.ot_detect(archive, tops, storms.model).unchanged == 3
        stormlens.ot_verify(tops, tmp_path / f"report-{archive == local}")
        assert command("info", tops)[0] == command("check", tops)[0] == 0
    assert loaded(f"{lab}/tops").identical(loaded(tmp_path / "tops"))
    assert published(tmp_path / "report-False") == published(tmp_path / "report-True")

    for key in noaa.keys(lab[5:]):
        (tmp_path / "copy" / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "copy" / key).write_bytes(storage_at(lab).get(key))
    plain = (xarray.open_zarr(p, group="G16-M1") for p in (tmp_path / "copy/a/archive.zarr", local))
    assert next(plain).identical(next(plain))

    noaa.client.delete_object(Bucket=lab[5:], Key="a/archive.zarr/G16-M1/visible_counts/c.0.0.0")
    code, printed = command("check", f"{lab}/a/archive.zarr")
    assert (code, "2021-06-01T18:00:00Z" in printed) == (1, True)
    stormlens.ingest_abi(MESOSCALE, f"{lab}/a/archive.zarr", sector="G16-M1", **HOUR)
    assert loaded(f"{lab}/a/archive.zarr").identical(loaded(local))


def test_a_failed_first_run_leaves_nothing_and_a_strangers_prefix_is_refused(s3, tmp_path, command):
    lab = s3.private_bucket()
    assert command("ingest", "abi", tmp_path, "-o", f"{lab}/a")[0] == 1
    s3.client.put_object(Bucket=lab[5:], Key="theirs/notes.txt", Body=b"mine")
    assert command("ingest", "abi", *write_scan(tmp_path), "-o", f"{lab}/theirs")[0] == 2
    assert s3.keys(lab[5:]) == ["theirs/notes.txt"]


@pytest.mark.parametrize("fault", [500, 503, "short", "lost"])
def test_passing_faults_change_nothing(noaa, tmp_path, no_backoff, fault):
    store, tries = f"{noaa.private_bucket()}/a", Counter()

    def first_of_three(request):
        tries[request] += 1
        return fault if tries[request] % 3 == 1 else None

    noaa.fault = first_of_three
    assert not stormlens.ingest_abi(MESOSCALE, store, sector="G16-M1", **HOUR).set_aside
    assert loaded(store).identical(loaded(tmp_path / "local"))


def test_a_body_that_breaks_in_tls_is_fetched_again(s3):
    url, faults = f"{s3.private_bucket()}/key", [SSLError("bad record")]
    requests.put(url, b"whole")

    def read(answer):
        if faults:
            raise faults.pop()
        return answer.body.read()

    assert requests.fetch(url, read) == b"whole"


@pytest.mark.parametrize("fault", [500, 503, "short"])
def test_an_outage_fails_the_run_after_bounded_retries_and_condemns_no_file(
    noaa, tmp_path, command, no_backoff, fault
):
    window = ("--start", HOUR["start"], "--end", HOUR["end"], "--sector", "G16-M1")
    arguments = ("ingest", "abi", MESOSCALE, "-o", tmp_path / "a", *window, "--workers", 1)
    noaa.fault = lambda request: fault if "C02" in request.path else None
    code, printed = command(*arguments, "--chunk-scenes", 1)
    assert (code, "C02" in printed, "again" in printed) == (1, True, True)
    assert sum("C02" in request.path for request in noaa.requests) == requests.ATTEMPTS
    noaa.fault = lambda request: None
    assert command(*arguments)[0] == 0
    assert loaded(tmp_path / "a").identical(loaded(tmp_path / "local"))


def test_a_silent_server_times_out(noaa, tmp_path, monkeypatch, no_backoff):
    monkeypatch.setattr(requests, "READ_SECONDS", 0.1)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    noaa.fault = lambda request: time.sleep(1)
    with pytest.raises(stormlens.StormlensError, match="ReadTimeoutError"):
        stormlens.ingest_abi(MESOSCALE, tmp_path / "a", **HOUR)
    assert len(noaa.requests) == 2


def test_an_outage_at_any_write_leaves_whole_scenes(noaa, tmp_path, no_backoff, monkeypatch):
    lab, whole = noaa.private_bucket(), loaded(tmp_path / "local")
    for allowed in (3, 12, 30, 45, 70):
        store, writes = f"{lab}/{allowed}", itertools.count()
        stormlens.ingest_abi(
            tmp_path / "in", store, start=minutes(0), end=minutes(1), chunk_scenes=2
        )
        noaa.fault = lambda r, writes=writes, allowed=allowed: (
            503 if r.method == "PUT" and ".lock" not in r.path and next(writes) >= allowed else None
        )
        with pytest.raises(stormlens.StormlensError, match="HTTP 503"):
            stormlens.ingest_abi(tmp_path / "in", store, **HOUR)
        noaa.fault = lambda request: None
        assert (between := loaded(store)).equals(whole.sel(time=between["time"]))
        stormlens.ingest_abi(tmp_path / "in", store, **HOUR)
        assert loaded(store).identical(whole)


def test_a_bad_object_is_reported_once_and_taken_up_when_it_changes(noaa, tmp_path):
    path = write_scan(tmp_path / "late", 5)[1]
    good = path.read_bytes()
    outcomes = []
    for content in (good[:999], None, good):
        if content:
            path.write_bytes(content)
            noaa.publish(path)
        outcome = stormlens.ingest_abi(MESOSCALE, tmp_path / "local", sector="G16-M1", **HOUR)
        outcomes.append((len(outcome.set_aside), outcome.still_set_aside, outcome.written))
    assert outcomes == [(1, 0, 0), (0, 1, 0), (0, 0, 1)]


def test_a_lease_is_renewed_while_its_run_lives_and_ends_when_it_dies(
    s3, tmp_path, command, monkeypatch
):
    store = f"{s3.private_bucket()}/a"
    arguments = ("ingest", "abi", *write_scan(tmp_path), "-o", store)
    assert command(*arguments)[0] == 0
    monkeypatch.setattr(bucket, "LEASE_SECONDS", 3)
    with writing(store) as first:
        time.sleep(3.5)
        code, printed = command(*arguments)
        assert (code, "within 3 s" in printed) == (75, True)
        monkeypatch.setattr(bucket, "RENEWALS_A_LEASE", 0.01)  # as if it were suspended
        time.sleep(4.5)
        with writing(store) as second:
            with pytest.raises(stormlens.StormlensError, match=r"lease .* has ended"):
                first.storage.put({"late": b""})
            assert json.loads(second.storage.get(".lock"))["token"] == second.storage.token
    assert command(*arguments)[0] == 0


def test_of_two_runs_that_find_a_store_free_one_gets_it(s3, monkeypatch):
    place, put = storage_at(f"{s3.private_bucket()}/a"), requests.put

    def outrun(url, content, **condition):
        put(url, json.dumps({"token": "another", "seconds": 60}).encode())
        put(url, content, **condition)

    monkeypatch.setattr(requests, "put", outrun)
    with pytest.raises(stormlens.StoreBusyError), place.locked():
        pass


@pytest.mark.parametrize("source", [f"s3://{KEY_ID}:{SECRET}@lab/in", "PRIVATE", "HTTP"])
def test_credentials_reach_no_log_record_or_store(s3, tmp_path, command, source):
    host = s3.environment["AWS_ENDPOINT_URL"].removeprefix("http://")
    source = {
        "PRIVATE": f"{s3.private_bucket()}/in",
        "HTTP": f"http://{KEY_ID}:hunter2@{host}/lab/x.nc?X-Amz-Credential={KEY_ID}&s=hunter2",
    }.get(source, source)
    s3.fault = lambda request: 403
    job = tmp_path / "job.toml"
    job.write_text(
        f'metrics = "m.prom"\n[[steps]]\ncommand = "ingest abi"\nsources = "{source}"\noutput = "a"'
    )
    for flags in ((), ("--dry-run",)):
        code, printed = command("run", job, *flags)
        left = "".join(p.read_text() for p in tmp_path.rglob("*") if p.is_file() and p != job)
        assert code in (1, 2)
        assert not [word for word in (KEY_ID, SECRET, "hunter2") if word in printed + left]
