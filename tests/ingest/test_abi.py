import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stormlens
from tests.support.noaa_files import (
    PLAINS,
    kelvin_of,
    minutes,
    random_counts,
    write_abi,
    write_radar,
    write_scan,
)
from tests.support.reference import lonlat_by_pyproj
from tests.support.stores import loaded, snapshot


def minutes_in(store, sector=None):
    return stormlens.open(store, sector)["time"].dt.minute.values.tolist()


def test_a_sector_that_moves_is_drawn_where_it_is(tmp_path):
    places = [(PLAINS, -75.0), ((0.02, 0.08), -75.0), ((0.02, 0.08), -89.5)]
    for minute, (origin, longitude) in enumerate(places):
        write_scan(tmp_path, minute, origin=origin, longitude=longitude)
    stormlens.ingest_abi(tmp_path, tmp_path / "a.zarr")
    scenes = loaded(tmp_path / "a.zarr")
    for number, ((x, y), longitude) in enumerate(places):
        expected = lonlat_by_pyproj(x + 56e-6 * np.arange(16), y - 56e-6 * np.arange(12), longitude)
        found = [scenes[name][number] for name in ("longitude", "latitude")]
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_second_run_changes_nothing(tmp_path):
    write_scan(tmp_path / "in")
    shutil.copytree(tmp_path / "in", tmp_path / "again")
    assert stormlens.ingest_abi(tmp_path, tmp_path / "a.zarr").written == 1
    before = snapshot(tmp_path / "a.zarr")
    outcome = stormlens.ingest_abi(tmp_path, tmp_path / "a.zarr")
    assert (outcome.written, outcome.unchanged) == (0, 1)
    assert snapshot(tmp_path / "a.zarr") == before


@pytest.fixture(scope="module")
def deliveries(tmp_path_factory):
    """Four scans with some flags, one of them issued twice, and the archive that they make."""
    folder = tmp_path_factory.mktemp("deliveries")
    files = [path for minute in range(3) for path in write_scan(folder, minute)]
    files += write_scan(folder, 1, seed=9, issued_after_s=99)
    files.append(write_abi(folder, 13, start=minutes(3), flags=np.eye(12, 16) * 3))
    stormlens.ingest_abi(files, folder / "a.zarr")
    expected = loaded(folder / "a.zarr")
    np.testing.assert_allclose(
        expected["temperature"][1], kelvin_of(random_counts(13, seed=9)), 1e-6
    )
    return files, expected


@settings(max_examples=15)
@given(data=st.data())
def test_no_order_of_arrival_and_no_layout_changes_the_archive(deliveries, tmp_path_factory, data):
    files, expected = deliveries
    order, store = data.draw(st.permutations(files)), tmp_path_factory.mktemp("order")
    layout = {
        "chunk_size": data.draw(st.integers(5, 17)),
        "chunk_scenes": data.draw(st.integers(1, 4)),
    }
    while order:
        count = data.draw(st.integers(1, 4))
        work = {
            name: data.draw(st.integers(1, 9)) for name in ("workers", "batch_scenes", "tile_size")
        }
        stormlens.ingest_abi(order[:count], store, **layout, **work)
        order = order[count:]
    assert loaded(store).identical(expected)


def test_a_bad_reissue_loses_nothing(tmp_path):
    write_scan(tmp_path / "in")
    stormlens.ingest_abi(tmp_path / "in", tmp_path / "old.zarr")
    expected = loaded(tmp_path / "old.zarr")
    write_scan(tmp_path / "in", issued_after_s=99)[0].write_bytes(b"")
    for store in ("old.zarr", "new.zarr"):
        assert len(stormlens.ingest_abi(tmp_path / "in", tmp_path / store).set_aside) == 1
        assert loaded(tmp_path / store).identical(expected)


def test_a_reissue_keeps_its_labels_unless_it_has_moved(tmp_path):
    store = tmp_path / "a.zarr"
    stormlens.ingest_abi(write_scan(tmp_path), store)
    stormlens.ingest_mrms(write_radar(tmp_path, 6), store)
    stormlens.ingest_abi(write_scan(tmp_path, seed=1, issued_after_s=20), store)
    assert (loaded(store)["convection"] == 1).all()
    stormlens.ingest_abi(write_scan(tmp_path, issued_after_s=30, origin=(0, 0)), store)
    assert loaded(store)["convection"].isnull().all()


@pytest.mark.parametrize("together", [True, False])
def test_bands_of_different_areas_are_not_paired(tmp_path, together):
    files = [write_abi(tmp_path, 13), write_abi(tmp_path, 2, origin=(0, 0))]
    if not together:
        stormlens.ingest_abi(files[0], tmp_path / "a.zarr")
    (refused,) = stormlens.ingest_abi(files, tmp_path / "a.zarr").set_aside
    assert "C02" in refused.url and "same area" in refused.cause
    scene = loaded(tmp_path / "a.zarr")
    assert scene["reflectance"].isnull().all() and scene["temperature"].notnull().all()


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({"start": "2021-06-01T18:02", "end": "2021-06-01T18:05"}, [2, 3, 4]),
        ({"start": "2021-06-01T13:04-05:00"}, [4, 5, 6]),
        ({"every": 3}, [0, 3, 6]),
        ({"bbox": "-76,-1,-74,1"}, [4, 5, 6]),
        ({"bbox": "-74.95,-0.06,-74.9,-0.03", "every": 5}, [4, 5]),
        ({"bbox": (170, 20, -90, 50)}, [0, 1, 2, 3]),
    ],
)
def test_files_and_archives_are_selected_alike(tmp_path, selection, expected):
    for minute in range(7):
        write_abi(
            tmp_path / "in", 13, start=minutes(minute), origin=PLAINS if minute < 4 else (0, 0)
        )
    write_abi(tmp_path / "in", 13, sector="M2")
    stormlens.ingest_abi(tmp_path / "in", tmp_path / "all")
    stormlens.ingest_abi(tmp_path / "in", tmp_path / "some", sector="g16-m1", **selection)
    stormlens.ot_detect(tmp_path / "all", tmp_path / "tops", sector="G16-M1", **selection)
    assert minutes_in(tmp_path / "some") == minutes_in(tmp_path / "tops") == expected
