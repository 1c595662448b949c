"""Damage is named, found by `check`, and repaired by the command that wrote the store."""

import json
import shutil
from pathlib import Path

import pytest
import xarray

import stormlens
from stormlens.archive import index
from tests.support.noaa_files import minutes, write_radar, write_scan
from tests.support.stores import cut, flip_a_bit, loaded, snapshot

LAYOUTS = [{"chunk_scenes": 1}, {}, {"chunk_scenes": 2, "chunk_size": 9, "tile_size": 9}]


def made(folder, **layout):
    for minute in range(3):
        write_scan(folder / "in", minute)
    write_radar(folder / "radar", 6, minutes(1))
    stormlens.ingest_abi(folder / "in", folder / "archive", **layout)
    stormlens.ingest_mrms(folder / "radar", folder / "archive")
    return folder / "archive"


def chunks(store, array):
    return sorted(
        p for p in (store / "G16-M1" / array).rglob("*") if p.name[-1].isdigit() and p.is_file()
    )


def grow(path):
    with path.open("r+b") as file:
        file.truncate(1 << 40)  # sparse


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        flip_a_bit,
        cut,
        grow,
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.with_name("c.0.0.0").read_bytes()),
    ],
)
@pytest.mark.parametrize("finder", ["open", "job", "check"])
def test_whoever_meets_damage_names_the_scene_and_ingest_repairs_it(
    tmp_path, command, damage, finder
):
    archive = made(tmp_path, chunk_scenes=1)
    whole = loaded(archive)
    damage(archive / "G16-M1/infrared_counts/c.1.0.0")
    if finder == "open":
        with pytest.raises(stormlens.DamagedStoreError) as error:
            loaded(archive)
        printed = str(error.value)
    else:
        job = ("ot", "detect", archive, "-o", tmp_path / "tops", "--tile-size", 9)
        code, printed = command(*(job if finder == "job" else ("check", archive)))
        assert code == 1
    assert "G16-M1 2021-06-01T18:01:00Z" in printed
    assert "c.1.0.0" in printed
    outcome = stormlens.ingest_abi(tmp_path / "in", archive)
    assert (outcome.written, outcome.repaired, outcome.unchanged) == (1, 1, 2)
    assert loaded(archive).identical(whole)
    assert stormlens.check(archive).scenes == 3
    assert stormlens.ingest_abi(tmp_path / "in", archive).written == 0


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_file_of_an_archive_is_checked_and_can_be_repaired(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(index, "PAGE_ROWS", 2)
    archive = made(tmp_path, **layout)
    whole, plain = loaded(archive), xarray.open_zarr(archive, group="G16-M1").load()
    files = sorted(path for path in (archive / "G16-M1").rglob("*") if path.is_file())
    for number, path in enumerate(files[::2]):
        (Path.unlink, cut)[number % 2](path)
        with pytest.raises(stormlens.DamagedStoreError, match=str(path)):
            stormlens.check(archive)
        stormlens.ingest_abi(tmp_path / "in", archive)
        stormlens.ingest_mrms(tmp_path / "radar", archive)
    stormlens.check(archive)
    assert loaded(archive).identical(whole)
    repaired = xarray.open_zarr(archive, group="G16-M1", consolidated=False)
    assert repaired.drop_vars("revision").equals(plain.drop_vars("revision"))


@pytest.mark.parametrize("layout", LAYOUTS[1:])
def test_a_shared_chunk_is_repaired_scene_by_scene_and_takes_no_new_ones(tmp_path, layout):
    archive = made(tmp_path, **layout)
    for path in chunks(archive, "visible_counts"):
        flip_a_bit(path)
    with pytest.raises(stormlens.DamagedStoreError):
        stormlens.check(archive)
    stormlens.ingest_abi(
        [*write_scan(tmp_path / "in", 0), *write_scan(tmp_path / "in", 9)], archive
    )
    stormlens.ingest_abi(tmp_path / "in", tmp_path / "whole")
    stormlens.ingest_mrms(tmp_path / "radar", tmp_path / "whole")
    whole, scenes = loaded(tmp_path / "whole"), stormlens.open(archive)
    assert stormlens.check(archive, end=minutes(1)).scenes == 1
    with pytest.raises(stormlens.DamagedStoreError, match="18:01:00Z"):
        scenes.isel(time=1, y_fine=0, x_fine=0).compute()
    assert stormlens.ingest_abi(tmp_path / "in", archive).repaired == 2
    assert loaded(archive).identical(whole)
    assert not list(archive.glob(".stormlens/damaged/*"))
    assert xarray.open_zarr(archive, group="G16-M1")["visible_counts"].notnull().any()


def test_an_older_issue_does_not_pass_for_a_repair(tmp_path, caplog):
    archive = made(tmp_path, chunk_scenes=1)
    stormlens.ingest_abi(write_scan(tmp_path / "late", 0, seed=9, issued_after_s=99), archive)
    (archive / "G16-M1/infrared_counts/c.3.0.0").unlink()
    with pytest.raises(stormlens.DamagedStoreError):
        loaded(archive)
    assert stormlens.ingest_abi(tmp_path / "in", archive).written == 0
    assert "1 damaged chunk left" in caplog.text
    assert stormlens.ingest_abi(tmp_path / "late", archive).repaired == 1


@pytest.mark.parametrize("array", ["detected", "probability"])
def test_detections_are_repaired_by_detecting_again(storms, tmp_path, array):
    tops = shutil.copytree(storms.tops, tmp_path / "tops")
    flip_a_bit(chunks(tops, array)[0])
    (tops / "model.json").unlink()
    with pytest.raises(stormlens.DamagedStoreError, match="damaged in 2 places"):
        stormlens.check(tops)
    assert stormlens.ot_detect(storms.archive, tops, storms.model).repaired == 12
    assert stormlens.check(tops).scenes == 12
    assert loaded(tops).identical(loaded(storms.tops))


def test_damage_beyond_repair_holds_up_no_other_scene_and_can_be_dropped(tmp_path, command):
    archive, tops = made(tmp_path, chunk_scenes=1), tmp_path / "tops"
    (archive / "G16-M1/infrared_counts/c.1.0.0").unlink()
    assert command("ot", "detect", archive, "-o", tops)[0] == 1
    assert loaded(tops)["time"].dt.minute.values.tolist() == [0, 2]
    code, printed = command("check", archive, "--drop")
    assert (code, "damaged layers of 1 scene" in printed) == (0, True)
    assert loaded(archive)["temperature"].isnull().all(["y", "x"]).values.tolist() == [0, 1, 0]
    assert command("ot", "detect", archive, "-o", tops)[0] == 0
    assert stormlens.ingest_abi(tmp_path / "in", archive).written == 1

    (tops / "G16-M1/detected/c.0.0.0").unlink()
    assert stormlens.check(tops, drop=True).scenes == 0
    assert not stormlens.info(tops).sectors
    assert stormlens.ot_detect(archive, tops).written == 3


def test_new_scenes_go_past_a_damaged_chunk_that_nobody_had_noticed(tmp_path, caplog):
    archive = made(tmp_path)
    flip_a_bit(chunks(archive, "visible_counts")[0])
    assert stormlens.ingest_abi(write_scan(tmp_path, 9), archive).written == 1
    assert "1 damaged chunk left. Scene G16-M1 2021-06-01T18:00:00Z" in caplog.text


def test_a_restored_file_needs_no_source(tmp_path):
    archive = made(tmp_path, chunk_scenes=1)
    path = chunks(archive, "infrared_counts")[0]
    path.rename(tmp_path / "backup")
    with pytest.raises(stormlens.DamagedStoreError):
        stormlens.check(archive)
    (tmp_path / "backup").rename(path)
    assert stormlens.ingest_abi(tmp_path / "in", archive).written == 0


def test_checking_a_sound_store_changes_nothing(tmp_path, command):
    before = snapshot(archive := made(tmp_path))
    code, printed = command("check", archive)
    assert (code, "is intact: 3 scenes" in printed, snapshot(archive)) == (0, True, before)


@pytest.mark.parametrize("key", ["zarr.json", "G16-M1/time/c.0", "G16-M1/layers/c.0"])
def test_a_damaged_index_with_an_outdated_spare_is_not_an_empty_store(tmp_path, key):
    archive = made(tmp_path)
    spare = archive / ".stormlens/spare/G16-M1.0"
    outdated = spare.read_bytes()
    stormlens.ingest_abi(write_scan(tmp_path / "in", 5), archive)
    spare.write_bytes(outdated)  # as after a write by a release that keeps none
    (archive / key).write_bytes(b"\0" * 40)
    before = snapshot(archive)
    for use in (stormlens.open, lambda store: stormlens.ingest_abi(tmp_path / "in", store)):
        with pytest.raises(stormlens.DamagedStoreError, match=key):
            use(archive)
    assert snapshot(archive) == before


def test_a_lost_root_is_restored_from_its_spare(tmp_path, command):
    whole = loaded(archive := made(tmp_path))
    (archive / "zarr.json").unlink()
    code, printed = command("ingest", "abi", tmp_path / "in", "-o", archive)
    assert code == 1
    shutil.copy(
        printed.strip().removesuffix(".").rpartition("Restore it from ")[2], archive / "zarr.json"
    )
    assert loaded(archive).identical(whole)


def declare(archive, **layout):
    root = json.loads((archive / "zarr.json").read_text())
    root["attributes"]["stormlens"]["sectors"]["G16-M1"] |= layout
    (archive / "zarr.json").write_text(json.dumps(root))


def test_a_changed_count_of_scenes_is_found(tmp_path):
    declare(archive := made(tmp_path), slots=2)
    with pytest.raises(stormlens.DamagedStoreError, match="both 3 and 2 scenes"):
        stormlens.check(archive)


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ({"slots": 10**12}, "slots"),
        ({"shape": [10**6, 10**6]}, "shape"),
        ({"chunk": [10**9, 12, 16]}, "chunk"),
        ({"chunk": [4096, 5000, 5000]}, "the limit is 2"),
        ({"slots": 99_000_000}, "list of G16-M1 scenes"),
    ],
)
def test_an_absurd_size_is_refused(tmp_path, layout, cause):
    declare(archive := made(tmp_path), **layout)
    for use in (stormlens.open, stormlens.info):
        with pytest.raises(stormlens.StormlensError, match=cause):
            use(archive)
