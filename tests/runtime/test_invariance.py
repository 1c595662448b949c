"""No result depends on chunk size, tile size, batch size, worker count or scheduler."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import stormlens
from stormlens.archive import index
from stormlens.archive.store import open_store
from stormlens.overshoot.count import FIELDS, CountScenes, count_slab
from stormlens.overshoot.labels import with_labels
from stormlens.overshoot.synthetic import write_synthetic
from stormlens.runtime import selection
from stormlens.runtime.engine import start_engine
from stormlens.settings import Verify
from tests.support.noaa_files import counts_of, minutes, write_abi, write_radar, write_scan
from tests.support.stores import loaded

work = st.fixed_dictionaries(
    {
        "workers": st.integers(1, 4),
        "batch_scenes": st.integers(1, 13),
        "tile_size": st.integers(25, 95),
    }
)
layouts = st.fixed_dictionaries(
    {"chunk_size": st.integers(20, 95), "chunk_scenes": st.integers(1, 5)}
)


def counted(tops, archive, **options):
    chosen = Verify(**options)
    (scenes,) = selection.select_stored(open_store(tops), chosen)
    with start_engine(chosen) as engine:
        labelled = with_labels(scenes, open_store(archive))
        records, _ = count_slab(engine, labelled, CountScenes(chosen), lambda _: None)
    return pd.DataFrame(records, columns=FIELDS)


@pytest.fixture(scope="module")
def features(storms, tmp_path_factory):
    folder = tmp_path_factory.mktemp("features")
    stormlens.ot_features(storms.archive, folder)
    return loaded(folder)


@settings(max_examples=4)
@given(source=layouts, target=layouts, work=work)
def test_features_model_detections_and_counts(
    storms, features, tmp_path_factory, source, target, work
):
    folder = tmp_path_factory.mktemp("layout")
    archive = folder / "archive"
    write_synthetic(storms.scenes, archive, **source, workers=work["workers"])
    stormlens.ot_features(archive, folder / "features", **target, **work)
    model = stormlens.ot_train(archive, folder / "model.json", **storms.fit, **work)
    stormlens.ot_detect(archive, folder / "tops", model, **target, **work)

    assert loaded(folder / "features").identical(features)
    assert model == stormlens.load_model(storms.model)
    assert loaded(folder / "tops").identical(loaded(storms.tops))
    assert counted(folder / "tops", archive, **work).equals(counted(storms.tops, storms.archive))
    tallies = [stormlens.info(store).sectors for store in (folder / "tops", storms.tops)]
    assert tallies[0] == tallies[1]


@settings(max_examples=8)
@given(seed=st.integers(0, 99), target=layouts, work=work)
def test_crowded_tops_and_labels_across_seams(tmp_path_factory, seed, target, work):
    folder, random = tmp_path_factory.mktemp("seams"), np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(random.normal(size=(130, 150)), 0.8)
    flags = 3 * (random.random(noise.shape) < 0.02)
    scan = write_abi(folder, 13, counts_of(218 + 5 * noise / noise.std()), flags=flags)
    radar = write_radar(folder, random.choice([-3, 0, 6], (300, 400)))
    stormlens.ot_detect(scan, folder / "whole")
    stormlens.ingest_mrms(radar, folder / "whole")
    stormlens.ot_detect(scan, folder / "tiled", **target, **work)
    stormlens.ingest_mrms(radar, folder / "tiled", **work)
    assert loaded(folder / "whole")["detected"].sum() > 300
    assert loaded(folder / "tiled").identical(loaded(folder / "whole"))


@pytest.mark.parametrize("every", [None, 2.5])
def test_slabs_and_forgotten_pages_change_nothing(storms, tmp_path, monkeypatch, every):
    for minute in range(9):
        write_scan(tmp_path / "in", minute, sector=f"M{1 + minute % 4 // 3}")
    radar = [write_radar(tmp_path, flag, minutes(minute)) for minute, flag in ((1, 6), (7, 0))]

    def run(folder):
        stormlens.ingest_abi(tmp_path / "in", folder / "archive", every=every, chunk_scenes=2)
        stormlens.ingest_mrms(radar, folder / "archive", bbox="-110,30,-90,50")
        stormlens.ot_detect(folder / "archive", folder / "tops", storms.model)
        model = stormlens.ot_train(storms.archive, folder / "model.json", **storms.fit)
        by_scene = stormlens.ot_verify(folder / "tops", folder / "report").tables["by_scene"]
        return (
            model,
            by_scene,
            loaded(folder / "archive", "G16-M1"),
            loaded(folder / "tops", "G16-M1"),
        )

    whole = run(tmp_path / "whole")
    monkeypatch.setattr(selection, "SLAB_SCENES", 3)
    monkeypatch.setattr(index, "MOST_OTHER_PAGES", 1)
    sliced = run(tmp_path / "sliced")
    assert sliced[0] == whole[0]
    assert all(ours.equals(theirs) for ours, theirs in zip(sliced[1:], whole[1:], strict=True))
