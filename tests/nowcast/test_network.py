"""Networks that are not ours, and grids that are larger than a tile."""

import uuid

import numpy as np
import pytest
import safetensors.torch
import torch

import stormlens
from stormlens import UsageError
from stormlens.archive.store import open_store
from stormlens.concepts.systems import find_systems
from stormlens.nowcast import loading, network, unet
from stormlens.nowcast.compute import weights_of
from stormlens.nowcast.days import Split
from stormlens.nowcast.sequences import find_sequences, require_sequences, view_of
from stormlens.nowcast.skill import measure_skill
from stormlens.nowcast.spec import Spec, Timing
from stormlens.nowcast.tensors import Tensors
from stormlens.runtime.engine import start_engine
from stormlens.settings import Segmenting, Select
from tests.support import networks
from tests.support.radar import dataset, save, showers

RAIN = np.nan_to_num(showers(8, (32, 64))).reshape(2, 4, 32, 64)
LSTM = {"factory": "tests.support.networks:ConvLstm", "layout": "btchw", "transform": "log1p"}
BLOCKS = {"factory": "tests.support.networks:Blocks", "layer": "pool"}
UNET = {"layer": unet.LAYER, "forecasts": "logits", "multiple": unet.STRIDE, "halo": unet.REACH}


def made(**described):
    usual = {
        "frames": 4,
        "frame_step": 5,
        "lead": 30,
        "thresholds": (0.1, 1, 5),
        "cuts": (0.5,) * 3,
    }
    spec = Spec(**usual | {"pixel_km": 2} | described)
    module = loading.build(spec, "").eval()
    weights = Tensors(weights_of(module), {})
    return module, network.Network(spec, uuid.uuid4().hex, lambda: weights)


def lstm_by_hand(module, rain):
    frames = torch.from_numpy(rain).log1p()[:, :, None]
    coarse = module.embed(frames.flatten(0, 1)).unflatten(0, frames.shape[:2])
    outputs, (_, memory) = module.memory(coarse)
    return {"embed": coarse[:, -1], "hidden": outputs[:, -1], "memory": memory}


@pytest.mark.parametrize(
    ("layer", "part", "meant"),
    [
        ("embed", None, "embed"),
        ("memory", None, "hidden"),
        ("memory", 2, "memory"),
        ("memory.cell", None, "hidden"),
        ("memory.cell", 1, "memory"),
    ],
)
@torch.no_grad()
def test_tuples_time_axes_and_repeated_calls_give_the_last_step(layer, part, meant):
    module, ours = made(**LSTM, layer=layer, layer_part=part)
    expected = lstm_by_hand(module, RAIN)[meant] - lstm_by_hand(module, 0 * RAIN)[meant]
    with ours.on((32, 64)) as tiled:
        np.testing.assert_allclose(tiled.activations(RAIN), expected.permute(0, 2, 3, 1), atol=1e-6)


@torch.no_grad()
def test_rates_become_classes_at_the_stated_lead():
    module, ours = made(**LSTM, layer="memory", lead=15)
    rate = module(torch.from_numpy(RAIN).log1p()[:, :, None])[:, 2, 0].expm1().numpy()
    with ours.on((32, 64)) as tiled:
        chances = tiled.forecast(RAIN)
    np.testing.assert_allclose(chances.sum(axis=-1), 1, atol=1e-6)
    np.testing.assert_array_equal(chances[..., 2:].sum(axis=-1) >= 0.5, rate >= 1)


@torch.no_grad()
def test_channels_last_and_a_dict_of_outputs():
    module, ours = made(
        factory="tests.support.networks:ChannelsLast",
        layer="mix",
        layout="bhwc",
        layer_axes="bhwc",
        output_axes="bhwc",
        forecasts="logits",
    )
    with ours.on((32, 64)) as tiled:
        expected = module(torch.from_numpy(RAIN).permute(0, 2, 3, 1))["logits"].softmax(-1)
        np.testing.assert_allclose(tiled.forecast(RAIN), expected, atol=1e-6)
        assert tiled.activations(RAIN).shape == (2, 32, 64, 5)


def test_time_before_the_batch_and_volumes_keep_their_axes():
    with made(factory="tests.support.networks:TimeFirst", layer="pool", layout="tbchw")[1].on(
        (32, 64)
    ) as tiled:
        expected = RAIN[:, -1].reshape(2, 8, 4, 16, 4).mean(axis=(2, 4))
        np.testing.assert_allclose(tiled.activations(RAIN)[..., 0], expected)
    with made(factory="tests.support.networks:Volume", layer="mix", layout="btchw")[1].on(
        (32, 64)
    ) as tiled:
        assert tiled.channels == 16


def test_an_edit_to_a_layers_file_is_another_network(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_factory.py").write_text("from edited_layers import Net as build")
    layers = "import torch\nclass Net(torch.nn.Identity): pass\n"
    (tmp_path / "edited_layers.py").write_text(layers)
    spec = made(factory="edited_factory:build")[1].spec
    before = loading.source_sha256(spec, "")
    (tmp_path / "edited_layers.py").write_text(layers + "Net.scale = 2")
    assert loading.source_sha256(spec, "") != before


def test_gradients_equal_finite_differences():
    _, ours = made(**BLOCKS)
    nudged = RAIN.copy()
    nudged[0, -1, 8:12, 4:8] += 0.002
    with ours.on((32, 64)) as tiled:
        change = (tiled.forecast(nudged) - tiled.forecast(RAIN)).sum(axis=(0, 1, 2)) / 0.002
        found = tiled.gradients(RAIN)[0, 2, 1].reshape(4, 4)
    np.testing.assert_allclose(found[:, 0], change, rtol=0.03, atol=0.01)
    assert abs(change).max() > 0.1 and not found[:, 1:].any()


@pytest.mark.parametrize("shape", [(470, 333), (100, 401)])
def test_tiles_give_the_whole_grids_activations_and_systems(monkeypatch, shape):
    y, x = np.indices(shape)
    rain = np.float32(
        [[3 * (np.sin(y / 23 + t / 9) * np.cos(x / 31) - 0.3).clip(0) for t in range(4)]]
    )
    found = []
    for tile in (512, 192):
        monkeypatch.setattr(network, "TILE", tile)
        with made(**UNET)[1].on(shape) as tiled:
            maps = tiled.activations(rain), tiled.forecast(rain)
        found.append((*maps, find_systems(maps[0], rain[:, -1], 4, Segmenting()).labels))
    assert tiled.runner.shape[1] <= 192 and found[0][2].max() > 4
    for whole, joined in zip(*found, strict=True):
        np.testing.assert_allclose(joined, whole, atol=1e-5)


def test_a_network_of_one_size_covers_any_grid():
    rain = np.nan_to_num(showers(4, (20, 150)))[None]
    with made(**BLOCKS, input_size=32)[1].on((20, 150)) as tiled:
        found = tiled.activations(rain)[0, :, :-1, 0]
    np.testing.assert_allclose(found, rain[0, -1, :, :148].reshape(5, 4, 37, 4).mean(axis=(1, 3)))


@pytest.mark.parametrize(
    ("described", "message"),
    [
        (
            LSTM | {"layer": "memory.cel"},
            "Did you mean memory.cell.*embed, embed.0, embed.1, memory,",
        ),
        (LSTM, "layer is missing. Its layers are: embed"),
        (LSTM | {"layer": "unused"}, "never calls unused"),
        (LSTM | {"layer": "memory", "layer_part": 3}, "gives tensors of the shapes"),
        (LSTM | {"layer": "memory", "layout": "bthw"}, r"failed on an input of \(1, 4, 32, 64\)"),
        (LSTM | {"layer": "memory", "lead": 35}, "6 steps of 5 minutes"),
        (BLOCKS | {"forecasts": "logits"}, "has 1 channels.*would have 4"),
        ({"factory": "tests.support.networks:broken"}, "no such configuration"),
        ({"factory": "tests.support.networks:Absent"}, "has no Absent"),
        ({"factory": "no_such_module:build"}, "cannot be imported"),
        (BLOCKS | {"factory": "tests.support.networks:Unpadded"}, "must cover the input"),
        ({"factory": "builtins:dict"}, "must give a torch.nn.Module"),
    ],
)
def test_a_wrong_description_names_the_cause(described, message):
    with pytest.raises(UsageError, match=message), made(**described)[1].on((32, 64)):
        pass


def test_weights_load_from_each_safe_form_only(tmp_path):
    trained, file = networks.ConvLstm(), tmp_path / "weights"
    state = trained.state_dict()
    for write in (
        lambda: safetensors.torch.save_file(state, file),
        lambda: torch.save(state, file),
        lambda: torch.save(
            {"epoch": 3, "state_dict": {f"module.{k}": v for k, v in state.items()}}, file
        ),
    ):
        write()
        loading.load_weights(fresh := networks.ConvLstm(), file)
        assert torch.equal(fresh.head.weight, trained.head.weight)
    for write, message in (
        (lambda: torch.save(trained, file), "Python objects"),
        (lambda: torch.save(networks.ChannelsLast().state_dict(), file), "another network's"),
        (lambda: file.write_bytes(safetensors.torch.save(state)[:-9]), "damaged"),
        (lambda: file.write_text("weights"), "damaged"),
    ):
        write()
        with pytest.raises(UsageError, match=message):
            loading.load_weights(fresh, file)


def archive_of(tmp_path, rain, minutes=None):
    stormlens.ingest_radar(save(dataset(rain, minutes), tmp_path / "a.nc"), tmp_path / "radar")
    store = open_store(tmp_path / "radar")
    return store, store.index(None).column("time")


def test_no_sequence_spans_a_gap_or_an_outage(tmp_path):
    minutes = np.array([0, 5, 10.2, 15, 25, 30, 35, 40, 45, 50, 55, 60])
    rain = np.ones((12, 16, 16), np.float32) * np.float32(minutes)[:, None, None]
    rain[8], rain[:, 0, :2], rain[:, 1, 0] = np.nan, np.nan, np.nan
    store, times = archive_of(tmp_path, rain, minutes)
    timing = Timing(frames=3, frame_step=5, lead=5)
    found = find_sequences(store, times, view_of(store, Select(), 2, 0), timing)
    given = np.concatenate([frames for _, frames in found.batches(2)])
    expected = [[0, 5, 10.2], [5, 10.2, 15], [25, 30, 35], [30, 35, 40], [50, 55, 60]]
    np.testing.assert_allclose(given[:, :, 3, 3], expected)
    assert np.isnan(given[:, :, 0, 0]).all()


def test_frames_outside_the_window_change_no_sequence(tmp_path):
    window = Select(start="2021-06-01T12:10", end="2021-06-01T13:00")
    timing = Timing(frames=3, frame_step=5, lead=10)
    rain, digests = showers(16, (16, 16)), set()
    for frames in (np.arange(2, 12), np.arange(16)):
        store, _ = archive_of(tmp_path, rain[frames], 5 * frames)
        digests.add(
            require_sequences(store, window, view_of(store, window, 1, 0), timing, True).digest()
        )
    assert len(digests) == 1


def test_skill_is_counted_where_radar_saw_and_with_the_layer_blanked(tmp_path):
    rain = showers(12, (8, 8)).repeat(4, axis=1).repeat(4, axis=2) + np.float32(0.01)
    store, times = archive_of(tmp_path, rain)
    ours = made(**BLOCKS)[1]
    sequences = find_sequences(store, times, view_of(store, Select(), 1, 0), ours.spec, True)
    with start_engine(Select()) as engine:
        skill = measure_skill(
            engine, ours, sequences, Split(minutes=1440, validation=(), test=(times[0],))
        )
    now, later = (np.where(r == r, r >= 1, np.nan) for r in (rain[3:6], rain[9:]))
    by_name = {score.forecaster: score for score in skill.scores if score.threshold == 1}
    for name, count in stormlens.contingency(now, later).items():
        assert getattr(by_name["network"], name) == getattr(by_name["persistence"], name) == count
    assert by_name["network"].not_assessed and by_name["blanked"].csi == 0


def test_a_factorys_file_as_windows_saves_it(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # restores the path, to which a factory's folder is added
    source = "\ufefffrom torch import nn\r\ndef build():\r\n    return nn.Conv2d(4, 3, 1)\r\n"
    for name in ("mon réseau.py", "net.v2.py"):
        (tmp_path / name).write_bytes(source.encode())
    built = loading.build_users(*loading.locate(f"{tmp_path}/mon réseau.py:build"), None)
    assert built.out_channels == 3
    with pytest.raises(UsageError, match="Rename it"):
        loading.locate(f"{tmp_path}/net.v2.py:build")
