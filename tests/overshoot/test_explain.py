import re

import numpy as np
import pandas as pd
import pytest
import xarray

import stormlens
from stormlens.report import figures
from stormlens.report.pictures import BLANK
from stormlens.report.sandwich import sandwich
from tests.support.pictures import pictures_in
from tests.support.stores import loaded


@pytest.fixture
def drawn(monkeypatch):
    """The curves, which are not really drawn: each takes a tenth of a second."""
    curves = []
    monkeypatch.setattr(figures, "curve", lambda curve, _: curves.append(curve) or "data:,")
    return curves


def test_the_terms_of_a_real_dawn_sum_exactly_to_the_logit_that_detects(real, storms, tmp_path):
    files, settings = real / "abi" / "day", {"max_zenith": 70}
    result = stormlens.ot_explain(storms.model, tmp_path / "why", files, **settings)
    stormlens.ot_detect(files, tmp_path / "tops", storms.model, **settings)
    tops, maps = (
        loaded(tmp_path / "tops").isel(time=0),
        xarray.load_dataset(tmp_path / "why/terms.nc"),
    )
    assert maps.sizes == {"term": 15, "y": 500, "x": 500}
    for terms in (maps["contribution"].values, maps["contribution"].values[::-1]):
        np.testing.assert_array_equal(sum(terms, maps["intercept"].values), maps["logit"])
    np.testing.assert_allclose(maps["probability"], tops["probability"], atol=2e-5)
    for name in ("detected", "decided_by", "latitude"):
        np.testing.assert_array_equal(maps[name], tops[name])
    assert result.point["contribution"].sum() == pytest.approx(maps["logit"].max().item(), abs=0.01)
    page = result.page.read_text()
    assert set(re.findall(r'(?:src|href)="([^"]{5})', page)) == {"data:"}
    assert [page.count(f'alt="{kind}') for kind in ("Sandwich", "Map of", "The model")] == [
        1,
        15,
        15,
    ]


def test_a_part_is_grey_where_the_other_one_decided(storms, tmp_path, drawn):
    point = {"time": "2024-05-25T22:00", "pixel": "36,45", "max_zenith": 47}
    result = stormlens.ot_explain(storms.model, tmp_path, storms.archive, **point)
    by_night = result.maps["decided_by"].values.mean()
    assert 0.1 < by_night < 0.9
    grey = [(own == BLANK).mean() for own in pictures_in(result.page.read_text())]
    # The ring and the notice cover a little of each map.
    assert grey == pytest.approx([0, *[by_night] * 6, *[1 - by_night] * 9], abs=0.025)


def test_a_scene_with_no_cold_cloud_has_a_grey_sandwich():
    warm = np.full((2, 3), 290.0)
    picture = np.asarray(sandwich(warm, np.full((8, 12), 0.3), warm > 0))
    assert (picture.shape, np.ptp(picture)) == ((8, 12, 3), 0)


def test_a_point_is_found_by_its_degrees(storms, tmp_path, command, drawn):
    scene = loaded(storms.tops).isel(time=3, y=60, x=20)
    where = f"--at={scene['latitude'].item()},{scene['longitude'].item()}"
    arguments = ("ot", "explain", storms.model, storms.archive, "-o", tmp_path)
    assert command(*arguments, "--time", "2024-05-26T22:03", where)[0] == 0
    point = pd.read_csv(tmp_path / "point.csv").set_index("term")
    assert point.loc["temperature", "value"] == scene["temperature"]
    assert 1 / (1 + np.exp(-point["contribution"].sum())) == pytest.approx(
        scene["probability"].item(), abs=2e-5
    )
    assert (
        drawn[2].mark == (scene["temperature"],)
        and "Synthetic data" in (tmp_path / "index.html").read_text()
    )
    code, printed = command(*arguments)
    assert (code, "Name one with --time" in printed, (tmp_path / "terms.nc").exists()) == (
        0,
        True,
        False,
    )


def test_curves_lie_over_the_training_pixels_or_else_over_the_scenes(storms, tmp_path, drawn):
    model = stormlens.load_model(storms.model)
    stormlens.ot_explain(model, tmp_path)
    assert drawn[0].pixels.sum() == pytest.approx(model.training.pixels, rel=0.01)
    bare = [term.model_copy(update={"pixels": None}) for term in model.terms]
    stormlens.ot_explain(
        model.model_copy(update={"terms": bare, "night": None}), tmp_path, storms.archive
    )
    kelvin = loaded(storms.archive)["temperature"].values.astype(float)
    assert drawn[-4].pixels.tolist() == np.histogram(kelvin, [0, *bare[2].cuts[0], 999])[0].tolist()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pixel": "3,4"}, "There are 12 scenes"),
        ({"time": "2024-05-25T18:00", "at": "10,10"}, "10,10 lies outside G16-M1.* latitude first"),
        ({"time": "2024-05-25T18:00", "at": "38,80"}, "lies outside"),
        ({"time": "2024-05-25T19:00"}, "holds no scene"),
        ({"time": "2024-05-25T22:00", "part": "day", "max_zenith": 20}, "the sun was too low"),
        (
            {"time": "2024-05-25T22:00", "part": "day", "max_zenith": 20, "pixel": "3,4"},
            "not assessed",
        ),
    ],
)
def test_what_cannot_be_explained_is_named(storms, tmp_path, settings, message):
    with pytest.raises(stormlens.StormlensError, match=message):
        stormlens.ot_explain(storms.model, tmp_path / "why", storms.archive, **settings)
    assert not (tmp_path / "why").exists()
