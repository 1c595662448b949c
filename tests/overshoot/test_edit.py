import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import isotonic_regression

import stormlens
from stormlens.archive.sector import Sector
from stormlens.overshoot.edit_file import Change
from stormlens.overshoot.editing import changed
from stormlens.overshoot.model import KIND, Model, Term
from tests.support.processes import ROOT

PAPERS = ROOT / "jobs" / "paper-edits.toml"
CURVE = Term(
    features=["brightness"], cuts=[[10, 20, 30]], scores=[3, 1, 4, 2], pixels=[1, 10, 10, 30]
)
PAIR = Term(
    features=["brightness", "temperature"], cuts=[[10], [220, 230]], scores=[[1, 5, 3], [6, 4, 2]]
)


def model_of(*terms):
    return Model(kind=KIND, format=1, threshold=0.5, intercept=0, terms=list(terms))


def scores_at(term, **values):
    return np.array(term.scores)[term.bins_of(values)]


def test_the_shipped_edits_give_the_papers_edited_curves(real, tmp_path):
    table = pd.read_csv(real / "ot-reference" / "shape_functions.csv").replace(
        "infrared_k", "temperature"
    )
    curves, terms = table.set_index(["model", "feature"]).sort_index(), []
    for name in ("brightness", "cool_contrast", "temperature"):
        x, scores = curves.loc["unedited", name].sort_values("x").to_numpy().T.tolist()
        if name == "cool_contrast":  # the figure cannot show the first bin, which is zero alone
            x, scores = [0, *x], [-2, *scores]
        terms.append(
            Term(
                features=[name], cuts=[np.convolve(x, [0.5, 0.5], "valid").tolist()], scores=scores
            )
        )
    edited = stormlens.ot_edit(model_of(*terms), PAPERS, tmp_path / "edited.json").model
    for term in edited.terms:
        x, expected = curves.loc["edited", term.name].to_numpy().T
        errors = abs(scores_at(term, **{term.name: x}) - expected)
        assert errors.mean() < 0.025 and np.quantile(errors, 0.98) < 0.1  # as digitised
    assert edited.terms[1].scores[0] == edited.terms[1].scores[1]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"action": "scale", "by": 2}, [6, 2, 2, 8, 8, 4]),
        ({"action": "shift", "by": -1, "above": 15}, [3, 1, 0, 3, 3, 1]),
        ({"action": "set", "to": 0, "above": 15, "below": 25}, [3, 1, 0, 0, 4, 2]),
        ({"action": "set", "to": 0, "bins": [2, 3]}, [3, 0, 0, 0, 0, 2]),
        ({"action": "flatten", "below": "minimum"}, [1, 1, 1, 4, 4, 2]),
        ({"action": "flatten", "above": "maximum"}, [3, 1, 1, 4, 4, 4]),
        ({"action": "flatten", "above": 15}, [3, 1, 1, 1, 1, 1]),
        ({"action": "flatten", "above": 10, "below": 30}, [3, 2.5, 2.5, 2.5, 2.5, 2]),
        ({"action": "flatten", "bins": [2, 3], "to": "right"}, [3, 2, 2, 2, 2, 2]),
        ({"action": "monotone", "direction": "rising", "above": 10}, [3, 1, 1, 2.5, 2.5, 2.5]),
    ],
)
def test_each_action_on_a_curve(edit, expected):
    term = changed(model_of(CURVE), Change(term="brightness", **edit)).terms[0]
    assert scores_at(term, brightness=[5, 12, 15, 22, 25, 99]).tolist() == expected
    assert sum(term.pixels) == sum(CURVE.pixels)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (
            {"action": "set", "to": 0, "above": {"brightness": 10, "temperature": 220}},
            [[1, 5, 3], [6, 0, 0]],
        ),
        ({"action": "flatten"}, [[3.5] * 3] * 2),
        (
            {"action": "flatten", "along": "temperature", "above": {"temperature": 230}},
            [[1, 5, 5], [6, 4, 4]],
        ),
        (
            {"action": "monotone", "direction": "falling", "along": "temperature"},
            [[3, 3, 3], [6, 4, 2]],
        ),
        (
            {"action": "monotone", "direction": "rising", "along": "brightness"},
            [[1, 4.5, 2.5], [6, 4.5, 2.5]],
        ),
    ],
)
def test_each_action_on_a_pair_named_in_either_order(edit, expected):
    model = changed(model_of(CURVE, PAIR), Change(term=["temperature", "brightness"], **edit))
    assert (model.terms[0], model.terms[1].scores) == (CURVE, expected)


@given(st.floats(-5, 45), st.floats(0.01, 30), st.booleans())
def test_an_edit_changes_nothing_outside_its_range(low, width, rising):
    x, ends = np.linspace(-10, 80, 901), {"above": low, "below": low + width}
    inside, direction = (x >= low) & (x < low + width), "rising" if rising else "falling"
    shifted = changed(model_of(CURVE), Change(term="brightness", action="shift", by=1, **ends))
    added = scores_at(shifted.terms[0], brightness=x) - scores_at(CURVE, brightness=x)
    np.testing.assert_array_equal(added, inside)
    monotone = changed(shifted, Change(term="brightness", action="monotone", direction=direction))
    before, weights = shifted.terms[0].scores, np.maximum(shifted.terms[0].pixels, 1)
    expected = isotonic_regression(before, sample_weight=weights, increasing=rising)
    np.testing.assert_allclose(monotone.terms[0].scores, expected)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (
            'term = "brightnes"\naction = "shift"\nby = 1',
            "line 6, edit 2: .* Did you mean brightness",
        ),
        ('action = "shift"\nby = 1', "line 5, edit 2: term is missing"),
        ('term = "brightness"\naction = "scale"\nby = nan', "line 8, edit 2: by cannot be nan"),
        ('term = "brightness"\naction = "set"\nto = -inf', "line 8, edit 2: to cannot be -inf"),
        ('term = "brightness"\naction = "scale"\nby = 9e5', "line 8, edit 2: This leaves a score"),
        ('term = "brightness"\naction = "scale"\nby = true', "line 8, edit 2: by cannot be True"),
        ('term = "brightness"\naction = "scale"\nto = 2', "edit 2: scale takes by, and not to"),
        ('term = "brightness"\naction = "flatten"\nbelwo = 2', "line 8, .* Did you mean below"),
        (
            'term = "brightness"\naction = "flatten"\nabove = 9\nbelow = 2',
            "No brightness is above 9",
        ),
        ('term = "brightness"\naction = "flatten"\nbins = [1, 9]', "line 8, .* this term has 4"),
        ('term = "brightness"\naction = "flatten"\npart = "night"', "line 8, .* no night part"),
        (
            'term = "brightness and temperature"\naction = "flatten"\nabove = 1',
            "line 8, .* as in above",
        ),
        (
            'term = "brightness and temperature"\naction = "monotone"\ndirection = "rising"',
            "along must be",
        ),
        ("term = brightness", "not valid TOML.* Text needs quotes"),
    ],
)
def test_a_wrong_edit_is_refused_with_its_place(tmp_path, lines, message):
    first = '[[edits]]\nterm = "brightness"\naction = "shift"\nby = 1\n'
    (tmp_path / "edits.toml").write_text(f"{first}[[edits]]\n{lines}\n")
    with pytest.raises(stormlens.UsageError, match=message):
        stormlens.ot_edit(model_of(CURVE, PAIR), tmp_path / "edits.toml", tmp_path / "new.json")
    assert not (tmp_path / "new.json").exists()


def test_without_an_archive_the_threshold_is_said_to_be_the_old_one(storms, tmp_path, command):
    code, printed = command("ot", "edit", storms.model, PAPERS, "-o", new := tmp_path / "new.json")
    before, after = stormlens.load_model(storms.model), stormlens.load_model(new)
    assert (code, "threshold is the old model's" in printed) == (0, True)
    assert (after.threshold, after.night, after.training) == (
        before.threshold,
        before.night,
        before.training,
    )
    (revision,) = json.loads(new.read_text())["revisions"]
    assert (revision["parent_sha256"], revision["edits"][1]["by"]) == (before.sha256(), 2.15)
    assert command("ot", "edit", new, PAPERS, "-o", new)[0] == 2
    assert len(stormlens.ot_edit(new, PAPERS, tmp_path / "again.json").model.revisions) == 2


def test_an_archive_gives_the_scores_that_verify_gives_on_the_validation_days(storms, tmp_path):
    result = stormlens.ot_edit(storms.model, PAPERS, tmp_path / "new.json", storms.archive)
    (_, before), (_, after), (_, picked) = result.scores.iterrows()
    assert picked["csi"] > after["csi"] and result.model.threshold == picked["threshold"]
    assert before["csi"] == result.model.training.validation_csi
    report = stormlens.ot_verify(storms.archive, tmp_path / "report", model=result.model)
    scores = report.tables["scores"].query("split == 'validation'").set_index("score")["value"]
    assert (picked["csi"], picked["brier"]) == (scores["csi"], pytest.approx(scores["brier"]))
    assert report.summary.split == "unseen"


def test_scoring_both_parts_before_and_after_decodes_each_band_once(storms, tmp_path, monkeypatch):
    edit = '[[edits]]\nterm = "temperature"\naction = "shift"\nby = 1\n'
    (edits := tmp_path / "e.toml").write_text(f'{edit}{edit}part = "night"')
    scenes, read = Counter(), Sector.read

    def counted(self, name, slots, *more):
        scenes[name] += len(slots)
        return read(self, name, slots, *more)

    monkeypatch.setattr(Sector, "read", counted)
    settings = {"mask_warm_labels": True, "workers": 1}
    stormlens.ot_edit(storms.model, edits, tmp_path / "new.json", storms.archive, **settings)
    assert scenes["visible_counts"] == scenes["infrared_counts"] == scenes["convection"] == 2


def test_days_that_pick_a_threshold_are_no_longer_unseen(storms, tmp_path):
    (tmp_path / "e.toml").write_text(
        '[[edits]]\npart = "night"\nterm = "temperature"\naction = "shift"\nby = 1'
    )
    model = stormlens.load_model(storms.model)
    day = np.datetime64(model.training.test_days[0])
    window = {"start": str(day), "end": str(day + np.timedelta64(1, "D"))}
    edited = stormlens.ot_edit(
        model, tmp_path / "e.toml", tmp_path / "new.json", storms.archive, **window
    ).model
    assert (edited.threshold, edited.terms) == (model.threshold, model.terms)
    assert edited.night.threshold != model.night.threshold
    assert day.item() in edited.seen_days()["validation"]


def test_no_model_is_lost_to_an_edit_or_to_training(storms, tmp_path):
    edited = stormlens.ot_edit(storms.model, PAPERS, tmp_path / "edited.json").model
    for output, message in (
        (storms.model, "an unedited model"),
        (storms.tops / "model.json", "in a store"),
    ):
        with pytest.raises(stormlens.UsageError, match=message):
            stormlens.ot_edit(edited, PAPERS, output)
    with pytest.raises(stormlens.UsageError, match="an edited model"):
        stormlens.ot_train(storms.archive, tmp_path / "edited.json")


def test_an_idle_edit_and_a_saturating_one_are_said(storms, tmp_path, caplog):
    edit = '[[edits]]\nterm = "temperature"\naction = "shift"\nby = 40\n'
    (tmp_path / "e.toml").write_text(f'{edit}{edit}above = 400\nbelow = "minimum"')
    stormlens.ot_edit(storms.model, tmp_path / "e.toml", tmp_path / "new.json", storms.archive)
    assert (
        "line 5, edit 2: It changes no score" in caplog.text and "no threshold suits" in caplog.text
    )
