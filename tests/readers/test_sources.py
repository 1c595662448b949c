import pytest

import stormlens
from stormlens.readers.noaa_folders import Wanted
from stormlens.readers.sources import find_files


def found(source):
    return [file.name for file in find_files(source, Wanted())]


@pytest.mark.parametrize("name", ["été [2019]", "a::b", "what? *"])
@pytest.mark.parametrize("source", ["{0}", "{0}/*.nc", "{0}/**/*.nc", "file://{0}/a.nc", "*.nc"])
def test_a_folder_that_exists_is_no_pattern(tmp_path, monkeypatch, name, source):
    (folder := tmp_path / name).mkdir()
    (folder / "a.nc").touch()
    monkeypatch.chdir(folder)
    assert found(source.format(folder)) == ["a.nc"]


def test_a_star_enters_linked_folders(tmp_path):
    for folder in ("in/2019", "other disk"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / f"{folder[-4:]}.nc").touch()
    (tmp_path / "in/2020").symlink_to(tmp_path / "other disk")
    assert found(tmp_path / "in/*/*.nc") == ["2019.nc", "disk.nc"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{}/**.nc", "stands by itself"),
        ("memory://{}/**.nc", "stands by itself"),
        ("{}/*.nc", "matches no file"),
        ("{}/none", "does not exist"),
    ],
)
def test_a_source_with_nothing_in_it_is_named(tmp_path, source, message):
    with pytest.raises(stormlens.UsageError, match=message):
        found(source.format(tmp_path))
