"""A nowcaster that says it will rain as it does now, so that its outcomes are known."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import ndimage

import stormlens
from stormlens.concepts import arms
from stormlens.concepts.demo import write_planted
from stormlens.concepts.systems import outline_of
from stormlens.seca.outcomes import Outcomes
from tests.support.processes import ROOT


class Persistence(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cells = torch.nn.Conv2d(4, 8, 4, 4)

    def forward(self, rain):
        nudge = torch.nn.functional.interpolate(self.cells(rain.log1p())[:, :1], scale_factor=4)
        return rain[:, -1:] + 1e-6 * nudge


NETWORK = f"{__file__}:Persistence"


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """The shipped job, with a network and settings that take seconds."""
    folder = tmp_path_factory.mktemp("job")
    write_planted(folder / "work/radar/archive.zarr", folder / "planted.csv", 48)
    quick = f'network = "{NETWORK}"\nlayer = "cells"\nlead = 10\n'
    quick += "epochs = 2\nblends = 400\ncluster_steps = 120\ndirections = 19\n"
    (folder / "job.toml").write_text(quick + (ROOT / "jobs/explain-nowcaster.toml").read_text())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arms, "MOST_DRAWN", 40)
        assert stormlens.run(folder / "job.toml").steps[-1].counts["heavy_rain_significant"]
    return folder / "work/radar"


def test_classes_are_what_was_forecast_and_what_came(work):
    rain = stormlens.open(work / "archive.zarr")["rain_rate"].load()
    systems = pd.read_parquet(work / "atlas/concepts.parquet").set_index(["time", "segment"])
    heavy, alarms = (
        pd.read_parquet(work / f"drivers/{name}/rows.parquet").set_index(["time", "segment"])
        for name in ("heavy_rain", "false_alarms")
    )
    table = pd.read_parquet(work / "drivers/heavy_rain/binary.parquet").set_index(heavy.index)
    assert len(heavy) > 0.7 * len(systems) and set(alarms["predicted_label"]) == {
        "hit",
        "false alarm",
    }
    step = abs(float(rain["x"][1] - rain["x"][0]))
    for key, own in systems.loc[heavy.index].iterrows():
        cell, later = own["cell_pixels"], key[0] + pd.Timedelta(minutes=10)
        cells = ndimage.binary_dilation(np.pad(outline_of(own), 1), np.ones((3, 3)))
        places = np.argwhere(cells.repeat(cell, 0).repeat(cell, 1)) - cell
        places += np.rint(
            [
                own["box_top"] - own["north_km_h"] / 6 / step,
                own["box_left"] + own["east_km_h"] / 6 / step,
            ]
        ).astype(int)
        due = tuple(places[((places >= 0) & (places < rain.shape[1:])).all(axis=1)].T)
        said = (rain.sel(time=key[0]).values[due] >= 5).any()
        assert (heavy.loc[key, "predicted_label"] == "heavy") == said
        assert (key in alarms.index) == (said and later in rain["time"].to_index())
        if key in alarms.index:
            came = (rain.sel(time=later).values[due] >= 5).any()
            assert (alarms.loc[key, "predicted_label"] == "hit") == came
        assert table.loc[key, f"concept {own['concept']}"]


def test_names_saliency_and_a_second_run(work, tmp_path, monkeypatch):
    work = shutil.copytree(work, tmp_path / "radar")
    (work / "atlas/names.csv").write_text("concept,name\n1,Squall line\n")
    places = work / "archive.zarr", work / "maps"
    stormlens.seca_saliency(*places, discovery=work / "atlas", network=NETWORK, samples=2, every=30)
    maps, rain = stormlens.open(work / "maps"), stormlens.open(work / "archive.zarr")["rain_rate"]
    rain = rain.sel(time=maps["time"].values).values
    heavy = maps["predicted_label"].values == "5 mm/h or more"
    assert heavy.tolist() == (rain.max(axis=(1, 2)) >= 5).tolist()
    own, rain = maps["saliency"].values[heavy], rain[heavy]
    assert own[abs(rain - 5) < 1].mean() > 20 * own[rain == 0].mean()

    monkeypatch.setattr(Outcomes, "__call__", None)
    settings = {"saliency": work / "maps", "representation": "numerical", "network": NETWORK}
    result = stormlens.seca_nowcast(work / "atlas", work / "drivers", **settings)
    assert result.summary.questions["heavy_rain"].not_assessed > 0
    asked = stormlens.seca_query(
        work / "drivers", ["concept 1", "squall line"], question="heavy_rain"
    )
    wanted = result.tables["heavy_rain/concepts"].loc["squall line", "point_biserial"]
    assert asked["point_biserial"].tolist() == pytest.approx([wanted] * 2)


def test_a_map_does_not_depend_on_the_frames_that_are_read_with_it(work, tmp_path):
    given = {"discovery": work / "atlas", "network": NETWORK, "samples": 1, "end": "2024-01-20"}
    for size in (1, 5):
        stormlens.seca_saliency(
            work / "archive.zarr", tmp_path / f"{size}", batch_scenes=size, **given
        )
    alone, together = (stormlens.open(tmp_path / name)["saliency"] for name in "15")
    assert len(alone) > 1 and alone.equals(together)


def test_a_box_is_refused_on_a_strided_grid(work, tmp_path):
    plan = {"variable": "rain_rate", "window": 4, "stride": 4, "value_range": (0, 20)}
    stormlens.texture_store(work / "archive.zarr", tmp_path / "t", end="2024-01-20", **plan)
    with pytest.raises(stormlens.UsageError, match="which bbox needs"):
        stormlens.seca_saliency(tmp_path / "t", tmp_path / "m", network=NETWORK, bbox=(0, 0, 9, 9))


def test_the_systems_of_an_application(work, tmp_path):
    atlas, window = work / "atlas", {"network": NETWORK, "end": "2024-01-20"}
    stormlens.concepts_apply(atlas, work / "archive.zarr", tmp_path / "new", **window)
    applied = stormlens.seca_nowcast(atlas, tmp_path / "a", tmp_path / "new", network=NETWORK)
    assert (
        applied.summary.questions
        == stormlens.seca_nowcast(atlas, tmp_path / "b", **window).summary.questions
    )
    with pytest.raises(stormlens.UsageError, match="not an output of `concepts apply`"):
        stormlens.seca_nowcast(atlas, tmp_path / "a", atlas, network=NETWORK)
