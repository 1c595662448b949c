"""The whole loop, with a network that has learnt a stamp."""

import json
import shutil
from types import SimpleNamespace
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch
import xarray
from captum.attr import NoiseTunnel, Saliency
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import stormlens
from stormlens import DamagedStoreError, UsageError
from stormlens.kernels.boxes import box_means
from stormlens.nowcast.compute import seeded, torch_threads
from stormlens.readers import images
from stormlens.saliency import update
from tests.support.networks import Stamps
from tests.support.processes import dask_cluster
from tests.support.stores import flip_a_bit

NETWORK, COUNT, SIDE, BOX = "tests.support.networks:Stamps", 120, 24, 6
COLOURS = {"stamp": (255, 0, 0), "leaf": (0, 200, 0), "sky": (0, 0, 255), "sun": (0, 200, 200)}


@pytest.fixture(scope="module")
def biased(tmp_path_factory):
    """Only the stamp tells the classes apart. One image in ten has it in the wrong class."""
    folder, random = tmp_path_factory.mktemp("stamps"), np.random.default_rng(0)
    pixels, boxes = random.integers(60, 120, (COUNT, SIDE, SIDE, 3), np.uint8), []
    labels = np.arange(COUNT) % 2
    (folder / "photos").mkdir()
    for n, own in enumerate(pixels):
        for (name, colour), corner in zip(COLOURS.items(), random.permutation(4), strict=True):
            if random.random() < (0.1 + 0.8 * labels[n] if name == "stamp" else 0.5):
                top, left = 12 * np.array(divmod(corner, 2)) + 3
                own[top : top + BOX, left : left + BOX] = colour
                boxes.append((f"{n:03}.png", left, top, BOX, BOX, name))
        Image.fromarray(own).save(folder / f"photos/{n:03}.png")
    inputs, network = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255, seeded(0, Stamps)
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    with torch_threads():
        for _ in range(25):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(inputs), torch.from_numpy(labels)).backward()
            optimiser.step()
    torch.save(network.state_dict(), folder / "weights.pt")
    (folder / "classes.txt").write_text("\ufeffcat \r\n\r\ndog\r\n")
    made = SimpleNamespace(folder=folder, network=network.eval(), inputs=inputs)
    made.boxes = pd.DataFrame(boxes, columns=["image", "left", "top", "width", "height", "element"])
    saliency(folder)
    made.maps = stormlens.open(folder / "maps").load()
    return made


def saliency(folder, output="maps", **settings):
    places = (folder / name for name in ("photos", output, "weights.pt", "classes.txt"))
    return stormlens.seca_saliency(*places, **{"network": NETWORK} | settings)


@pytest.fixture
def copy(biased, tmp_path):
    return shutil.copytree(biased.folder, tmp_path / "copy")


def analyze(biased, boxes, output, **settings):
    maps = biased.folder / "maps"
    return stormlens.seca_analyze(boxes, maps / "predictions.csv", output, maps, **settings)


@pytest.mark.parametrize("representation", ["binary", "numerical"])
def test_the_stamp_ranks_first(biased, tmp_path, representation):
    result = analyze(biased, biased.boxes, tmp_path, representation=representation)
    first = result.tables["concepts"].iloc[0]
    assert (first.name, first["class"], first["direction"]) == ("stamp", "dog", "more")
    assert first["significant"] and result.tables["rules"]["rule"].str.contains("stamp").iloc[0]
    page = result.page.read_text()
    assert page.count('src="data:image/jpeg') >= 4 and "http" not in page
    assert "Binary or numerical?" in page
    box = biased.boxes.iloc[0]
    inside = biased.maps["saliency"].sel(image=box.image)[box.top :, box.left :][:BOX, :BOX]
    table = pd.read_csv(tmp_path / "numerical.csv", index_col=0)
    assert table.loc[box.image, box.element] == pytest.approx(inside.values.mean(), rel=1e-5)
    both = (
        (table["leaf"] + table["sky"])
        / 2
        * pd.read_csv(tmp_path / "binary.csv", index_col=0)["leaf AND sky"]
    )
    np.testing.assert_allclose(table["leaf AND sky"], both, rtol=1e-6)
    asked = stormlens.seca_query(tmp_path, ["stamp", "NOT stamp"])
    assert (
        asked["class"].tolist() == ["dog", "cat"] and asked["in_class"].iloc[0] == first["in_class"]
    )


def test_a_rare_but_salient_concept_rises_in_the_numerical_table_only(tmp_path):
    """Its boxes are as common in either class, and a hundred times as salient in one."""
    from stormlens.archive.disk import Disk
    from stormlens.archive.saliency import Entry, Maps, SaliencyManifest

    random, boxes, entries = np.random.default_rng(0), [], []
    with Disk(str(tmp_path / "maps")).locked() as storage:
        maps, files = Maps(storage, SaliencyManifest(shape=(2, 12), settings={})), {}
        for n in range(400):
            own = random.uniform(0.5, 1.5, (2, 12))
            marked = [k for k in range(10) if random.random() < 0.4 + 0.012 * k * (n % 2)]
            if n < 50:
                marked, own[:, 11] = [*marked, 11], 100 if n % 2 else 1
            boxes += [(n, k, 0, 1, 2, "rare" if k == 11 else f"c{k}") for k in marked]
            chunks, checksum = maps.chunks(n, {"saliency": own})
            files |= chunks
            entries.append(Entry(str(n), "", checksum, "ab"[n % 2], 1, 2, 12))
        storage.put(files)
        maps.commit(entries)
    boxes = pd.DataFrame(boxes, columns=["image", "x", "y", "w", "h", "element"])
    places = pd.DataFrame(entries), tmp_path / "out", tmp_path / "maps"
    result = stormlens.seca_analyze(boxes, *places, ands="none", block="none")
    rare = result.tables["comparison"].loc["rare"]
    assert (rare["rank_numerical"], rare["significant_numerical"]) == (1, True)
    assert (rare["rank_binary"], rare["significant_binary"]) == (11, False)
    assert result.summary.questions["classes"].comparison.advice == "numerical"


def test_maps_are_captums(biased, copy):
    inputs = biased.inputs[:4].contiguous()
    labels = biased.network(biased.inputs).argmax(1)
    assert biased.maps["predicted_label"].values.tolist() == [["cat", "dog"][n] for n in labels]
    for file in sorted((copy / "photos").iterdir())[4:]:
        file.unlink()
    saliency(copy, "plain", noise=0, samples=1)
    wanted = Saliency(biased.network).attribute(inputs.requires_grad_(), labels[:4]).sum(1)
    np.testing.assert_allclose(stormlens.open(copy / "plain")["saliency"], wanted, atol=1e-5)
    saliency(copy, "smooth", samples=400)
    tunnel, spread = (
        NoiseTunnel(Saliency(biased.network)),
        0.05 * np.ptp(inputs[0].detach().numpy()).item(),
    )
    wanted = seeded(
        0, lambda: tunnel.attribute(inputs[:1], nt_samples=400, stdevs=spread, target=labels[:1])
    )
    found, wanted = stormlens.open(copy / "smooth")["saliency"][0], wanted.sum(1)[0].numpy()
    assert abs(found - wanted).mean() < 0.15 * wanted.mean()


def test_the_store_is_plain_zarr_with_a_label_studio_project(biased, tmp_path):
    store = biased.folder / "maps"
    plain = xarray.open_zarr(store)
    assert plain["image"].values.tolist() == biased.maps["image"].values.tolist()
    np.testing.assert_array_equal(plain["saliency"], biased.maps["saliency"])
    tasks = json.loads((store / "label-studio/tasks.json").read_text())
    controls = {
        own.get("name"): own for own in ElementTree.parse(store / "label-studio/config.xml").iter()
    }
    assert len(tasks) == COUNT and controls["picture"].get("value")[1:] in tasks[0]["data"]
    for task in tasks:
        with Image.open(store / unquote(task["data"]["image"].partition("?d=")[2])) as overlay:
            assert overlay.size == (SIDE, SIDE)
        own = biased.boxes[biased.boxes["image"] == task["data"]["image_id"]]
        percent = (own[["left", "top", "width", "height"]] * 100 / SIDE).rename(
            columns={"left": "x", "top": "y"}
        )
        values = percent.assign(text=own["element"]).to_dict("records")
        task["annotations"] = [{"result": [{"from_name": "element", "value": v} for v in values]}]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    for name, boxes in (("drawn", tmp_path / "export.json"), ("typed", biased.boxes)):
        analyze(biased, boxes, tmp_path / name)
    pd.testing.assert_frame_equal(
        *(pd.read_parquet(tmp_path / n / "numerical.parquet") for n in ("drawn", "typed"))
    )


def test_only_what_is_new_or_damaged_is_made(biased, copy):
    assert saliency(copy).written == 0
    flip_a_bit(copy / "maps/saliency/c.3.0.0")
    (copy / "maps/saliency/c.4.0.0").unlink()
    with pytest.raises(DamagedStoreError, match=r"c\.[34]\.0\.0"):
        stormlens.open(copy / "maps").load()
    (copy / "maps/overlays/005.png.jpg").unlink()
    (copy / "photos/cut.png").write_bytes((copy / "photos/000.png").read_bytes()[:200])
    outcome = saliency(copy)
    assert (outcome.written, outcome.unchanged) == (3, COUNT - 3)
    assert "cut.png is cut short" in str(*outcome.set_aside)
    xarray.testing.assert_allclose(stormlens.open(copy / "maps"), biased.maps, atol=1e-5)
    shutil.copy(copy / "photos/001.png", copy / "photos/000.png")
    outcome = saliency(copy)
    assert (outcome.written, outcome.set_aside, outcome.still_set_aside) == (1, (), 1)
    with pytest.raises(UsageError, match=r"made with noise 0\.05, not 0\.1"):
        saliency(copy, noise=0.1)


def test_info_and_check_take_the_store(biased, copy, caplog):
    found = stormlens.info(copy / "maps")
    labels = pd.Series(biased.maps["predicted_label"].values)
    assert found.classes == labels.value_counts().to_dict()
    assert f"{COUNT} maps of {SIDE} x {SIDE} pixels, with {COUNT} overlays" in str(found)
    assert stormlens.check(copy / "maps").scenes == COUNT
    with pytest.raises(UsageError, match="checked whole"):
        stormlens.check(copy / "maps", drop=True)
    flip_a_bit(copy / "maps/saliency/c.3.0.0")
    (copy / "maps/overlays/105.png.jpg").unlink()
    with pytest.raises(DamagedStoreError, match=r"2 places.*c\.3\.0\.0.*seca saliency"):
        stormlens.check(copy / "maps")
    assert "105.png.jpg is lost" in caplog.text


def test_a_stopped_run_is_finished_on_a_cluster(biased, copy, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(update, "_count", lambda done, _: 1 / (done.slot - 50))
        saliency(copy, "again", workers=1)
    with dask_cluster(copy, workers=1, threads=2) as cluster:
        address = str(cluster.file)
        assert saliency(copy, "again", scheduler=address).written == COUNT - 51
        on_cluster = analyze(biased, biased.boxes, copy / "far", scheduler=address)
    xarray.testing.assert_allclose(stormlens.open(copy / "again"), biased.maps, atol=1e-5)
    assert on_cluster.summary == analyze(biased, biased.boxes, copy / "near").summary


class Opposite(Stamps):
    def forward(self, pictures):
        return -super().forward(pictures)


class Softmax(Stamps):
    def forward(self, pictures):
        return super().forward(pictures.view(pictures.shape).contiguous()).softmax(1)


def test_networks_with_the_same_file_and_weights_are_told_apart(biased, copy):
    with pytest.raises(UsageError, match="seems to return probabilities"):
        saliency(copy, "Softmax", network=f"{__file__}:Softmax")
    for name, outputs in (("Softmax", "probabilities"), ("Opposite", "logits")):
        saliency(copy, name, network=f"{__file__}:{name}", outputs=outputs, samples=1)
        found = stormlens.open(copy / name)
        assert (
            (found["predicted_label"] == biased.maps["predicted_label"]) == (name == "Softmax")
        ).all()
        np.testing.assert_allclose(found["probability"], biased.maps["probability"], atol=1e-5)


def test_an_id_stays_with_its_file(copy):
    (other := copy / "more").mkdir()
    shutil.copy(copy / "photos/001.png", other / "000.png")
    for source, message in ((other, "would replace it"), (copy / "ph*", "same folder as before")):
        with pytest.raises(UsageError, match=message):
            stormlens.seca_saliency(
                source, *(copy / n for n in ("maps", "weights.pt", "classes.txt")), network=NETWORK
            )


def test_mistakes_leave_no_store(copy):
    for settings, message in (
        ({"mean": (1, 2)}, "each of 3 channels"),
        ({"grey": True}, "failed on an input"),
        ({"start": "2020-01-01"}, "start does not apply"),
        ({"output": "photos"}, "holds something else"),
    ):
        with pytest.raises(UsageError, match=message):
            saliency(copy, **{"output": "new"} | settings)
    Image.new("RGB", (9, 7)).save(copy / "photos/small.png")
    with pytest.raises(UsageError, match=r"7 x 9.* input_size"):
        saliency(copy, "new")
    assert not (copy / "new").exists()


def test_images_are_upright_and_keep_their_depth(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "turned.jpg", exif=exif)
    assert images.decode_image((tmp_path / "turned.jpg").read_bytes()).size == (4, 8)
    assert images.size_of(tmp_path / "turned.jpg") == (4, 8)
    Image.fromarray(np.full((2, 2), 13107, np.uint16)).save(tmp_path / "deep.png")
    deep = images.decode_image((tmp_path / "deep.png").read_bytes())
    np.testing.assert_allclose(images.channels_of(deep, (2, 2), False), np.full((3, 2, 2), 0.2))


@given(st.integers(0, 2**31))
def test_box_means_weigh_pixels_by_their_part_in_the_box(seed):
    random = np.random.default_rng(seed)
    image = np.where(random.random((5, 7)) < 0.3, np.nan, random.random((5, 7))).astype(np.float32)
    (left, right), (top, bottom) = (np.sort(random.choice(n + 1, 2, False)) for n in (28, 20))
    inside = image.repeat(4, 0).repeat(4, 1)[top:bottom, left:right]
    wanted = np.nanmean(inside) if np.isfinite(inside).any() else np.nan
    found = box_means(image, np.array([[left / 28, top / 20, right / 28, bottom / 20]]))
    np.testing.assert_allclose(found, [wanted], rtol=1e-5)


def test_a_job_checks_and_describes_the_store(biased, copy, tmp_path):
    steps = (
        f"[[steps]]\ncommand = '{name}'\nstore = '{copy}/maps'\n" for name in ("check", "info")
    )
    (job := tmp_path / "job.toml").write_text("last = '3 days'\n" + "".join(steps))
    stormlens.run(job, dry_run=True)
    assert stormlens.run(job).steps[0].scenes == COUNT
