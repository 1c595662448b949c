import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import stormlens
from stormlens.archive.store import open_store
from stormlens.kernels.features import FEATURES
from stormlens.kernels.parts import EXTENDED_FEATURES
from stormlens.overshoot.fit import boost, fit, from_interpret
from stormlens.overshoot.model import Part
from stormlens.overshoot.sample import DrawSample, Sample
from stormlens.overshoot.split import split_days
from stormlens.overshoot.synthetic import synthetic_scenes, write_synthetic
from stormlens.overshoot.threshold import best_threshold
from stormlens.runtime.batches import reduce
from stormlens.runtime.engine import start_engine
from stormlens.runtime.selection import select_stored
from stormlens.settings import Train
from tests.support.noaa_files import minutes, write_radar, write_scan
from tests.support.stores import loaded


def draw(archive, part="day", **options):
    settings = Train(**options)
    with start_engine(settings) as engine:
        scenes = select_stored(open_store(archive), settings)
        return Sample.of(reduce(engine, DrawSample(settings), scenes, len(scenes), settings), part)


def log_loss(probability, labels):
    return -np.mean(np.log(np.where(labels, probability, 1 - probability).clip(1e-7)))


@pytest.fixture(scope="module")
def boosted(storms):
    """interpret's model of every pixel of the first four days."""
    return boost(draw(storms.archive, sample_size=10**6, end="2024-05-29"), Train(bags=2))


def test_our_kernel_gives_interprets_probabilities(storms, boosted):
    intercept, terms = from_interpret(boosted)
    table = np.stack(list(draw(storms.archive, sample_size=10**6).features.values()), axis=1)
    on_cuts = np.stack([np.resize(term.cuts[0], 1024) for term in terms[:3]], axis=1)
    table = np.concatenate([table, on_cuts, [[0, 0, 150], [255, 1, 340]]], dtype=np.float32)
    assert [term.name for term in terms][3:] == [
        "brightness and cool_contrast",
        "brightness and temperature",
        "cool_contrast and temperature",
    ]
    expected = boosted.predict_proba(table)[:, 1]
    assert expected.max() > 0.5
    ours = Part(threshold=0.5, intercept=intercept, terms=terms)
    found = ours.probability(**dict(zip(FEATURES, table.T, strict=True)))
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)


def test_newton_steps_on_a_sample_fit_as_well_as_interpret_on_every_pixel(storms, boosted):
    intercept, terms = fit(draw(storms.archive, sample_size=15_000, end="2024-05-29"), Train())
    later = draw(storms.archive, sample_size=10**6, start="2024-05-29")
    ours = Part(threshold=0.5, intercept=intercept, terms=terms).probability(**later.features)
    theirs = boosted.predict_proba(np.stack(list(later.features.values()), axis=1))[:, 1]
    assert log_loss(ours, later.labels) < 1.01 * log_loss(theirs, later.labels)


def test_a_fit_finds_planted_curves_and_copes_with_a_constant_feature():
    random = np.random.default_rng(0)
    kelvin, brightness = np.float32(random.uniform([[200], [0]], [[300], [255]], (2, 200_000)))
    logit = np.sin(kelvin / 10) + brightness / 100 - 3
    features = {"brightness": brightness, "cool_contrast": 0 * kelvin, "temperature": kelvin}
    sample = Sample(features, random.logistic(size=len(logit)) < logit, np.ones(len(logit)))
    intercept, terms = fit(sample, Train())
    found = Part(threshold=0.5, intercept=intercept, terms=terms).probability(**features)
    assert abs(found - expit(logit)).mean() < 0.012
    assert np.corrcoef(terms[2].scores[1:], np.sin(np.array(terms[2].cuts[0]) / 10))[0, 1] > 0.95
    assert (terms[1].cuts, terms[1].pixels) == ([[]], [200_000])


def test_the_extended_set_adds_the_night_parts_features_to_the_day_part(storms, tmp_path):
    model = stormlens.ot_train(
        storms.archive, tmp_path / "m.json", feature_set="extended", **storms.fit
    )
    assert [term.name for term in model.terms[:8]] == list(EXTENDED_FEATURES)
    assert model.night == stormlens.load_model(storms.model).night
    assert min(model.training.validation_csi, model.training.night_validation_csi) > 0.3
    stormlens.ot_features(storms.archive, tmp_path / "features", feature_set="extended")
    stormlens.ot_detect(storms.archive, tmp_path / "tops", model)
    expected = model.probability(**{k: v.values for k, v in loaded(tmp_path / "features").items()})
    np.testing.assert_allclose(loaded(tmp_path / "tops")["probability"], expected, atol=1e-7)


def test_the_weighted_sample_stands_for_the_archive(storms):
    sample, scenes = draw(storms.archive, sample_size=1500), loaded(storms.archive)
    labelled = scenes["convection"].notnull()
    assert len(sample.labels) == 1500
    assert sample.weights.sum() == pytest.approx(labelled.sum().item())
    assert sample.weights[sample.labels].sum() == pytest.approx(scenes["convection"].sum().item())
    mean = np.average(sample.features["temperature"], weights=sample.weights)
    assert mean == pytest.approx(scenes["temperature"].where(labelled).mean().item(), abs=1.5)


def test_no_threshold_beats_the_models_on_its_validation_days(storms):
    model, tops = stormlens.load_model(storms.model), loaded(storms.tops)
    days = (tops["time"] - np.timedelta64(12, "h")).dt.date.isin(model.training.validation_days)
    probability, labels = (
        tops["probability"][days].values,
        loaded(storms.archive)["convection"][days].values,
    )

    def csi(threshold):
        return stormlens.skill_scores(stormlens.contingency(probability > threshold, labels))["csi"]

    assert csi(model.threshold) == model.training.validation_csi > 0.3
    assert max(map(csi, np.unique(probability[probability > 0.01]))) == csi(model.threshold)


def test_the_threshold_lies_midway_in_a_gap():
    histogram = np.zeros((2, 65_535), np.int64)
    histogram[0, 10_000] = histogram[1, 30_000] = 5
    assert best_threshold(histogram, "") == (pytest.approx(20_000 / 65_534, abs=2e-5), 1)


@given(st.lists(st.booleans(), min_size=2, max_size=40), st.floats(0.01, 0.6), st.integers(0, 9))
def test_days_are_whole_and_both_sides_get_storms(stormy, share, seed):
    scenes = synthetic_scenes(len(stormy) + 2, hours=(12, 24, 35))  # one day, noon to noon
    stormy = np.array([True, True, *stormy])
    days = np.datetime64("2024-05-25") + np.arange(len(stormy))
    split = split_days(
        scenes.rows["time"], np.repeat(stormy, 3), Train(validation_share=share, seed=seed)
    )
    assert sorted(np.concatenate(split)) == list(days)
    assert (
        np.isin(split.training, days[stormy]).any()
        and np.isin(split.validation, days[stormy]).any()
    )


def test_validate_from_splits_by_date(storms, tmp_path):
    options = {"validate_from": "2024-05-28", "end": "2024-05-30", **storms.fit}
    training = stormlens.ot_train(storms.archive, tmp_path / "model.json", **options).training
    assert [day.day for day in training.training_days] == [25, 26, 27]
    assert [day.day for day in training.validation_days] == [28, 29]


def test_days_seen_only_at_night_are_on_neither_side(storms, tmp_path):
    scenes = synthetic_scenes(5, (72, 90), hours=(18, 30))
    write_synthetic(scenes.take(np.array([0, 2, 5, 7, 9])), tmp_path / "archive")
    training = stormlens.ot_train(tmp_path / "archive", tmp_path / "m.json", **storms.fit).training
    assert sorted(day.day for day in training.training_days + training.validation_days) == [25, 26]


def test_what_cannot_be_trained_on_is_named(tmp_path):
    archive = tmp_path / "archive"

    def refused(message, **options):
        with pytest.raises(stormlens.StormlensError, match=message):
            stormlens.ot_train(archive, tmp_path / "model.json", **options)
        assert not (tmp_path / "model.json").exists()

    stormlens.ingest_abi([path for m in (0, 1440) for path in write_scan(tmp_path, m)], archive)
    refused("has no labels")
    stormlens.ingest_mrms(write_radar(tmp_path, 6), archive)
    refused("convection on 1 of 1 labelled day")
    stormlens.ingest_mrms(write_radar(tmp_path, 6, minutes(1440)), archive)
    refused("20 of each class")
    refused("sun within 5 degrees", max_zenith=5)


def test_another_file_is_not_overwritten(storms, tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    with pytest.raises(stormlens.UsageError, match="not a valid model"):
        stormlens.ot_train(storms.archive, tmp_path / "notes.json")
    assert json.loads((tmp_path / "notes.json").read_text()) == {}
