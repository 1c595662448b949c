import gzip

import eccodes
import numpy as np
import pyproj
import pytest

import stormlens
from tests.support.noaa_files import NOON, grib_message, minutes, write_abi, write_radar, write_scan
from tests.support.real import real_file, retimed_copy, retimed_radar
from tests.support.reference import HEIGHT_M
from tests.support.stores import loaded, snapshot

FLAGS = np.random.default_rng(0).choice([-3, -1, 0, 1, 3, 6, 7, 10, 91, 96], (300, 400))


@pytest.fixture
def archive(tmp_path):
    stormlens.ingest_abi(write_scan(tmp_path / "abi"), tmp_path / "a.zarr")
    return tmp_path / "a.zarr"


def under_the_tops(scene, height_m):
    """Walks up each line of sight with pyproj until it is `height_m` above the ellipsoid."""
    space = pyproj.Transformer.from_crs(4979, 4978)
    lat, lon = scene["latitude"].values, scene["longitude"].values
    point = np.array(space.transform(lat, lon, 0 * lat))
    sight = np.reshape(space.transform(0, -75, HEIGHT_M), (3, 1, 1)) - point
    for _ in range(25):
        lat, lon, height = space.transform(*point, direction="INVERSE")
        point += sight / np.linalg.norm(sight, axis=0) * (height_m - height)
    return lat, lon


def expected_labels(scene, flags, north, west, height_m):
    lat, lon = under_the_tops(scene, height_m)
    rows, columns = np.rint([(north - lat) * 100, (lon % 360 - west) * 100]).astype(int)
    found = flags[rows, columns]
    return np.where(found < 0, np.nan, np.isin(found, (6, 7, 96)))


@pytest.mark.parametrize(
    ("height", "options"),
    [
        (10, {}),
        (0, {"gzipped": False}),
        (15, {"packing": "grid_simple"}),
        (10, {"prefix": grib_message(np.zeros((50, 50)), number=9)}),
    ],
    ids=["png", "plain", "simple packing", "two messages"],
)
def test_a_pixel_takes_the_cell_under_its_cloud_top(archive, tmp_path, height, options):
    stormlens.ingest_mrms(write_radar(tmp_path, FLAGS, **options), archive, cloud_height=height)
    scene = loaded(archive).isel(time=0)
    expected = expected_labels(scene, FLAGS, 39, 257, height * 1000)
    np.testing.assert_array_equal(scene["convection"], expected)


def test_the_real_file_matches_eccodes(real, tmp_path):
    scan = retimed_copy(real_file("abi/day", "*C13*"), tmp_path, NOON)
    stormlens.ot_detect(scan, tmp_path / "tops")
    stormlens.ingest_mrms(retimed_radar(tmp_path / "radar", NOON), tmp_path / "tops")
    handle = eccodes.codes_new_from_message(gzip.decompress(real_file("mrms/flag").read_bytes()))
    flags = eccodes.codes_get_values(handle).reshape(3500, 7000)
    scene = loaded(tmp_path / "tops").isel(time=0)
    expected = expected_labels(scene, flags, 54.995, 230.005, 10_000)
    assert np.nansum(expected) > 0 and 0.01 < np.isnan(expected).mean() < 0.99
    np.testing.assert_array_equal(scene["convection"], expected)


def test_real_files_of_other_products_are_named(real, archive, tmp_path, command):
    renamed = tmp_path / "radar" / "rain.grib2"
    write_radar(renamed.parent, 6)
    renamed.write_bytes(real_file("mrms/rate", "*-000000*").read_bytes())
    code, printed = command("ingest", "mrms", renamed.parent, real / "mrms/other", "-o", archive)
    assert code == 3
    assert "ReflectivityAtLowestAltitude, not PrecipFlag" in printed
    assert "rain.grib2 is the wrong product" in printed
    assert (loaded(archive)["convection"] == 1).all()


def test_the_nearest_file_within_two_minutes_wins_whenever_it_arrives(tmp_path, command):
    store = tmp_path / "a.zarr"
    stormlens.ingest_abi(
        [write_abi(tmp_path, 13, start=minutes(m)) for m in (0, 1, 2, 4, 4.1)], store
    )

    def labels():
        return loaded(store)["convection"].mean(("y", "x")).values

    stormlens.ingest_mrms(write_radar(tmp_path, 6, minutes(2)), store)
    np.testing.assert_array_equal(labels(), [1, 1, 1, 1, np.nan])
    code, printed = command("ingest", "mrms", write_radar(tmp_path, 0), "-o", store)
    np.testing.assert_array_equal(labels(), [0, 0, 1, 1, np.nan])
    assert (code, "1 scene left without labels" in printed) == (0, True)
    assert stormlens.ingest_mrms(tmp_path, store).written == 0


@pytest.mark.parametrize("options", [{"flags": -3}, {"flags": 6, "north": 20.0}])
def test_no_coverage_is_not_no_storm(archive, tmp_path, command, options):
    code, printed = command("ingest", "mrms", write_radar(tmp_path, **options), "-o", archive)
    assert (code, "100% of the pixels have no label: no radar" in printed) == (0, True)
    assert loaded(archive)["convection"].isnull().all()


def test_other_settings_never_mix(archive, tmp_path):
    radar = write_radar(tmp_path, 1)
    stormlens.ingest_mrms(radar, archive)
    before = snapshot(archive)
    with pytest.raises(stormlens.UsageError, match=r"cloud_height_km 10.0, not 12.0.*--replace"):
        stormlens.ingest_mrms(radar, archive, cloud_height=12)
    assert snapshot(archive) == before
    stormlens.ingest_mrms(radar, archive, flags="1,6", replace=True)
    assert (loaded(archive)["convection"] == 1).all()
    assert stormlens.info(archive).manifest.label_settings["convective_flags"] == [1, 6]


def test_replace_drops_no_label_that_it_cannot_make_again(archive, tmp_path):
    stormlens.ingest_abi(write_scan(tmp_path, 30), archive)
    radar = [write_radar(tmp_path, 6, minutes(minute)) for minute in (0, 30)]
    stormlens.ingest_mrms(radar, archive)
    before = snapshot(archive)
    broken = write_radar(tmp_path / "broken", 6)
    broken.write_bytes(b"")
    for files, options in (
        (radar[:1], {}),
        (radar, {"start": minutes(9)}),
        ([broken, radar[1]], {}),
    ):
        with pytest.raises(stormlens.StormlensError, match="leave 1 labelled scene without"):
            stormlens.ingest_mrms(files, archive, replace=True, **options)
    assert snapshot(archive) == before


def with_bytes(message, key, content):
    handle = eccodes.codes_new_from_message(message)
    start = eccodes.codes_get_offset(handle, key)
    eccodes.codes_release(handle)
    return message[:start] + content + message[start + len(content) :]


MESSAGE = grib_message(FLAGS)
SPOILT = {
    "is empty": b"",
    "is cut short (900 bytes": gzip.compress(MESSAGE)[:900],
    "is cut short (900 of": MESSAGE[:900],
    "is not a GRIB2 file": b"Not found",
    "is damaged": MESSAGE[:900] + bytes(50) + MESSAGE[950:],
    "has no size of cell": with_bytes(MESSAGE, "iDirectionIncrement", b"\xff" * 4),  # left out
    "fits its corners": with_bytes(MESSAGE, "jDirectionIncrement", (20_000).to_bytes(4)),
    "is damaged ((34": with_bytes(MESSAGE, "binaryScaleFactor", b"\x7f\xff"),
    "is the wrong product": grib_message(FLAGS, number=1),
    "not what its name says": grib_message(FLAGS, minutes(30)),
}


@pytest.mark.parametrize("cause", SPOILT)
def test_a_bad_file_gives_way_to_the_next_nearest(archive, tmp_path, command, cause):
    bad = write_radar(tmp_path / "radar", 0)
    bad.write_bytes(SPOILT[cause])
    before = snapshot(archive)
    code, printed = command("ingest", "mrms", bad, "-o", archive)
    assert (code, cause in printed, snapshot(archive) == before) == (1, True, True)
    write_radar(tmp_path / "radar", 7, minutes(2))
    code, printed = command("ingest", "mrms", bad.parent, "-o", archive)
    assert (code, f"{bad.name} " in printed, cause in printed) == (3, True, True)
    assert (loaded(archive)["convection"] == 1).all()


def test_radar_of_another_day_is_an_error_that_gives_both_times(archive, tmp_path):
    with pytest.raises(stormlens.StormlensError, match=r"2021-06-02T18:00.*2021-06-01T18:00"):
        stormlens.ingest_mrms(write_radar(tmp_path, 6, minutes(1440)), archive)


@pytest.mark.parametrize("rename", [str.lower, str.upper, "Copy of {}".format, "{} (1).gz".format])
def test_a_renamed_file_labels_as_before(archive, tmp_path, rename):
    path = write_radar(tmp_path / "radar", 6)
    path.rename(path.with_name(rename(path.name)))
    assert stormlens.ingest_mrms(path.parent, archive).set_aside == ()
    assert (loaded(archive)["convection"] == 1).all()


def test_a_file_that_was_passed_over_for_its_name_is_counted(archive, tmp_path):
    write_radar(tmp_path / "radar", 6).rename(tmp_path / "radar/flags")
    with pytest.raises(stormlens.StormlensError, match=r"radar has no usable.*1 file not named"):
        stormlens.ingest_mrms(tmp_path / "radar", archive)
