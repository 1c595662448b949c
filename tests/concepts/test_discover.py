"""Whole discoveries, with a network that is not ours."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import stormlens
from stormlens import StormlensError, UsageError
from stormlens.concepts import arms, autoencoder, influence
from stormlens.concepts.demo import write_planted
from stormlens.nowcast import loading
from stormlens.nowcast.compute import seeded
from tests.support import networks
from tests.support.processes import dask_cluster
from tests.support.radar import dataset, save
from tests.support.stores import flip_a_bit, snapshot

QUICK = {"epochs": 2, "blends": 400, "cluster_steps": 120, "directions": 19}
LSTM = {
    "network": "tests.support.networks:ConvLstm",
    "layer": "memory",
    "layout": "btchw",
    "transform": "log1p",
}
AFTER_CLUSTERING = {"probes", "influence", "arms", "atlas"}


@pytest.fixture(scope="module", autouse=True)
def few_points_drawn():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arms, "MOST_DRAWN", 40)
        yield


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("discovery")
    write_planted(folder / "radar", folder / "planted.csv", 32)
    safetensors.torch.save_file(seeded(5, networks.ConvLstm).state_dict(), folder / "weights")
    found = stormlens.concepts_discover(
        folder / "radar", folder / "atlas", folder / "weights", **LSTM, **QUICK
    )
    return SimpleNamespace(folder=folder, summary=found.summary)


@pytest.fixture
def again(first, tmp_path):
    shutil.copytree(first.folder, tmp_path, dirs_exist_ok=True)

    def discover(**changes):
        places = (tmp_path / name for name in ("radar", "atlas", "weights"))
        return stormlens.concepts_discover(*places, **LSTM | QUICK | changes)

    return discover


def test_a_users_network_gets_an_atlas_and_its_skill(first):
    summary = first.summary
    assert len(summary.concepts) > 1 and (summary.scenes, summary.assessed) == (320, 224)
    assert summary.skill.csi("blanked")[1] == pytest.approx(
        summary.skill.csi("network")[1], abs=0.03
    )
    assert summary.curve[-1]["validation"] < summary.curve[0]["validation"] < 1
    assert len(pd.read_parquet(first.folder / "atlas/concepts.parquet")) == summary.systems


def test_a_changed_setting_reruns_only_what_follows_it(again, tmp_path, monkeypatch):
    before = snapshot(tmp_path / "atlas")
    assert not again().seconds and snapshot(tmp_path / "atlas") == before
    monkeypatch.setattr(influence, "FEWEST_SYSTEMS", 10_000)
    assert again(directions=39).seconds.keys() == {"influence", "atlas"}
    page = (tmp_path / "atlas/index.html").read_text()
    assert "not tested" in page and "no change" not in page
    (tmp_path / "atlas/names.csv").write_text("concept,name\n1,fronts\n")
    made = again(cluster_steps=100)
    assert made.seconds.keys() - {"initial"} == {"clusterer", *AFTER_CLUSTERING}
    assert made.summary.concepts[0].name == ""
    assert "fronts" in next((tmp_path / "atlas").glob("names-*.csv")).read_text()


def test_a_stopped_run_resumes_from_its_checkpoint_to_the_same_result(
    first, again, tmp_path, monkeypatch
):
    shutil.rmtree(tmp_path / "atlas")
    fill, epochs = autoencoder._fill_buffer, []

    def failing(*arguments):
        epochs.append(1)
        if len(epochs) == 2:
            raise MemoryError
        return fill(*arguments)

    monkeypatch.setattr(autoencoder, "_fill_buffer", failing)
    with pytest.raises(MemoryError):
        again(workers=1)
    resumed = again()
    assert len(epochs) == 4 and "segments" not in resumed.seconds  # the second epoch, and aligning
    assert resumed.summary == first.summary


def test_damage_is_made_again(first, again, tmp_path):
    flip_a_bit(next((tmp_path / "atlas/vectors.zarr").glob("*/z/c.0.0")))
    flip_a_bit(next((tmp_path / "atlas/steps").glob("probes-*")))
    next((tmp_path / "atlas/concepts.parquet").iterdir()).unlink()
    assert again().seconds.keys() == {"segments", "probes"}
    assert snapshot(tmp_path / "atlas") == snapshot(first.folder / "atlas")


def test_a_collapse_is_named_and_the_last_result_keeps_working(again, tmp_path, monkeypatch):
    page = (tmp_path / "atlas/index.html").read_bytes()
    monkeypatch.setattr(autoencoder.Encoder, "pre", lambda _, z: np.ones((len(z), 4), np.float32))
    with pytest.raises(StormlensError, match="The clustering collapsed"):
        again(clusters=9)
    places = (tmp_path / name for name in ("atlas", "radar", "scored"))
    assert stormlens.concepts_apply(*places, network=LSTM["network"], end="2024-01-05").written
    assert (tmp_path / "atlas/index.html").read_bytes() == page


def test_a_cluster_gives_the_same_tables(first, tmp_path):
    with dask_cluster(tmp_path, workers=1, threads=2) as cluster:
        places = first.folder / "atlas", first.folder / "radar", tmp_path / "scored"
        stormlens.concepts_apply(*places, network=LSTM["network"], scheduler=str(cluster.file))
    assert snapshot(tmp_path / "scored/concepts.parquet") == snapshot(
        first.folder / "atlas/concepts.parquet"
    )


def test_apply_takes_edited_code_only_if_it_acts_the_same(first, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "source_sha256", lambda *_: "edited")
    places = first.folder / "atlas", first.folder / "radar", tmp_path / "scored"
    assert stormlens.concepts_apply(*places, network=LSTM["network"], end="2024-01-04").written
    forward = networks.ConvLstm.forward
    monkeypatch.setattr(networks.ConvLstm, "forward", lambda self, x: forward(self, 2 * x))
    with pytest.raises(UsageError, match="no longer gives the activations"):
        stormlens.concepts_apply(*places, network=LSTM["network"])


def test_an_outage_within_a_box_is_not_assessed(first, tmp_path):
    rain = np.full((9, 64, 64), 2, np.float32)
    rain[6, :, :40] = np.nan
    degrees = {
        "y": ("y", -0.036 * np.arange(64), {"units": "degrees_north"}),
        "x": ("x", 0.036 * np.arange(64), {"units": "degrees_east"}),
    }
    stormlens.ingest_radar(
        save(dataset(rain).assign_coords(degrees), tmp_path / "a.nc"), tmp_path / "radar"
    )
    places = first.folder / "atlas", tmp_path / "radar", tmp_path / "scored"
    assert (
        stormlens.concepts_apply(
            *places, network=LSTM["network"], bbox="0.3,-2,1.4,-0.5"
        ).not_assessed
        == 6
    )
    scenes = pd.read_parquet(tmp_path / "scored/scenes.parquet")
    assert (
        scenes["covered"].dropna().to_dict() == {3: 1, 4: 1, 5: 1}
        and scenes["systems"].count() == 3
    )
    case = {"applied": places[2], "time": "2021-06-01T12:20"}
    found = stormlens.concepts_similar(places[0], at=(-1, 1), **case).iloc[0]
    assert -2 < found["latitude"] < -0.5 and 0.3 < found["longitude"] < 1.4
    with pytest.raises(UsageError, match="km away"):
        stormlens.concepts_similar(places[0], at=(46, 11), **case)


def test_a_survey_finds_an_archive_that_has_moved(first, tmp_path):
    places = shutil.copytree(first.folder / "atlas", tmp_path / "atlas"), tmp_path / "survey"
    with pytest.raises(UsageError, match=r"no longer there\. Give archive"):
        stormlens.concepts_survey(*places)
    survey = stormlens.concepts_survey(*places, archive=first.folder / "radar", questions=2)
    assert survey.questions == 2


def test_apply_runs_no_code_that_only_the_folder_names(first, tmp_path):
    with pytest.raises(UsageError, match=r"made with network as tests.*ConvLstm"):
        stormlens.concepts_apply(first.folder / "atlas", first.folder / "radar", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("wet_frames", "minutes", "message"),
    [
        (0, 5, "is dry"),
        (12, 5, "too few wet frames: 9"),
        (100, 7 + np.arange(100) % 3, "none ends a run of 4"),
    ],
)
def test_an_archive_with_too_little_rain_is_named(tmp_path, command, wet_frames, minutes, message):
    rain = np.zeros((100, 32, 32), np.float32)
    rain[:wet_frames] = 2
    times = np.cumsum(np.broadcast_to(minutes, 100))
    stormlens.ingest_radar(save(dataset(rain, times), tmp_path / "a.nc"), tmp_path / "radar")
    code, printed = command("concepts", "discover", tmp_path / "radar", "-o", tmp_path / "atlas")
    assert (code, message in printed, (tmp_path / "atlas").exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": "tests.support.networks:Overflowing", "layer": "pool"}, "activations.* NaN"),
        (LSTM | {"min_pixels": 10_000}, "too few rain systems"),
        ({"network": "tests.support.networks:Frozen", "layer": "pool"}, "No gradient leads"),
        ({"training_steps": 1}, "does not beat persistence"),
        ({"layout": "btchw"}, "layout describes a network of your own"),
        ({"layer": "middle.9"}, "no layer middle.9.*bottleneck"),
    ],
)
def test_nothing_to_explain_is_named_and_leaves_no_atlas(first, tmp_path, settings, message):
    with pytest.raises(StormlensError, match=message):
        stormlens.concepts_discover(first.folder / "radar", tmp_path, **settings)
    assert not (tmp_path / "index.html").exists()


def test_the_unet_beats_persistence_and_is_kept(first, tmp_path, command):
    file, threads = tmp_path / "unet.safetensors", torch.get_num_threads()
    trained = stormlens.nowcast_train(first.folder / "radar", file, training_steps=160)
    assert trained.skill.held_out and torch.get_num_threads() == threads
    assert trained.skill.mean_csi("network") > trained.skill.mean_csi("persistence")
    line = ["nowcast", "train", first.folder / "radar", "--training-steps", 160, "-o"]
    assert "up to date" in command(*line, file)[1]
    assert command(*line, first.folder / "weights")[0] == 2
    with pytest.raises(UsageError, match="was trained with lead 30"):
        stormlens.concepts_discover(first.folder / "radar", tmp_path / "atlas", file, lead=20)
