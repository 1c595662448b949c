"""The overshooting-top model: its terms as saliency, and its errors by the storms' properties."""

import numpy as np
import pandas as pd
import pytest
from pyorbital import astronomy
from scipy import special
from skimage import measure, morphology

import stormlens
from stormlens import StormlensError
from stormlens.seca.objects import FindObjects
from tests.support.networks import Stamps


def test_contributions_add_up_to_the_logit(storms, tmp_path):
    stormlens.seca_saliency(storms.archive, tmp_path / "maps", model=storms.model, tile_size=40)
    stormlens.ot_features(storms.archive, tmp_path / "features")
    maps, tops, features = map(
        stormlens.open, (tmp_path / "maps", storms.tops, tmp_path / "features")
    )
    model, wanted = (
        stormlens.load_model(storms.model),
        tops["probability"].sel(time=maps["time"].values, method="nearest"),
    )
    found = special.expit(maps["contribution"].sum("term", skipna=False) + model.intercept)
    np.testing.assert_allclose(found, wanted, atol=2e-5)
    np.testing.assert_allclose(
        maps["saliency"], maps["contribution"].sum("term", skipna=False), atol=1e-5
    )
    scene = features.sel(time=maps["time"].values[0], method="nearest")
    for term, own in zip(model.terms, maps["contribution"][0].values, strict=True):
        bins = [
            np.digitize(scene[name], cuts)
            for name, cuts in zip(term.features, term.cuts, strict=True)
        ]
        np.testing.assert_allclose(
            own[own == own], np.array(term.scores)[*bins][own == own], rtol=1e-6
        )
    predicted = pd.read_csv(tmp_path / "maps/predictions.csv")["predicted_label"]
    assert (predicted == "top").tolist() == (wanted > model.threshold).any(
        ["y", "x"]
    ).values.tolist()


def test_night_is_not_no_top(real, storms, tmp_path):
    stormlens.ingest_abi(real / "abi/night", tmp_path / "night")
    with pytest.raises(StormlensError, match="No scene could be assessed"):
        stormlens.seca_saliency(tmp_path / "night", tmp_path / "maps", model=storms.model)
    assert not (tmp_path / "maps").exists()


def test_storms_under_too_low_a_sun_are_counted(storms, tmp_path):
    result = stormlens.seca_tops(storms.archive, tmp_path, model=storms.model, max_zenith=0.01)
    found = result.summary.questions["outcomes"]
    assert (found.rows, found.untested) == (0, "No storm could be assessed.") and found.not_assessed


def two_channels():
    return Stamps(2)


def test_a_classifier_of_scenes_has_no_saliency_where_nothing_is_seen(storms, tmp_path):
    scenes = stormlens.open(storms.archive)
    north = float(scenes["latitude"][0].mean())
    settings = {"variables": "temperature,reflectance", "mean": (250, 0.5), "std": (30, 1)}
    settings |= {"network": f"{__file__}:two_channels", "input_size": (72, 90), "samples": 2}
    stormlens.seca_saliency(storms.archive, tmp_path, bbox=(-180, 0, 0, north), **settings)
    unseen = np.isnan(stormlens.open(tmp_path)["saliency"][0].values)
    assert unseen[scenes["latitude"][0] > north].all() and 0.3 < unseen.mean() < 0.7


def test_storms_are_scikit_images_regions(storms, tmp_path, monkeypatch):
    result = stormlens.seca_tops(storms.tops, tmp_path / "stored")
    rows, wanted = pd.read_parquet(tmp_path / "stored/rows.parquet"), []
    tops, archive = stormlens.open(storms.tops).load(), stormlens.open(storms.archive)
    for said, seen, kelvin in zip(
        *(own.values for own in (tops["detected"], archive["convection"], tops["temperature"])),
        strict=True,
    ):
        beside = morphology.dilation(np.isnan(said + seen), np.ones((3, 3), bool))
        for region in measure.regionprops(measure.label((said > 0) | (seen > 0))):
            own = tuple(region.coords.T)
            outcome = "false alarm" if 1 not in seen[own] else "hit" if 1 in said[own] else "miss"
            if outcome == "hit" or not beside[own].any():
                wanted.append((outcome, kelvin[own].min()))
    assert list(zip(rows["predicted_label"], rows["min_temperature"], strict=True)) == wanted
    sun = astronomy.sun_zenith_angle(
        *(rows[name].to_numpy() for name in ("time", "longitude", "latitude"))
    )
    np.testing.assert_allclose(rows["solar_zenith"], sun, atol=0.05)
    found, table = (
        result.summary.questions["outcomes"],
        pd.read_parquet(tmp_path / "stored/binary.parquet"),
    )
    assert found.blocks == 6 and table["top under 205 K"].equals(rows["min_temperature"] < 205)

    stormlens.seca_tops(storms.archive, tmp_path / "fresh", model=storms.model, tile_size=40)
    fresh = pd.read_parquet(tmp_path / "fresh/rows.parquet")
    assert fresh[rows.columns].equals(rows) and "cool_contrast" in fresh
    monkeypatch.setattr(FindObjects, "__call__", None)
    assert stormlens.seca_tops(storms.tops, tmp_path / "stored").summary == result.summary
