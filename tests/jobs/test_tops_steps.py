import shutil

import pytest

import stormlens
from tests.support.processes import ROOT

EDIT = 'command = "ot edit"\nmodel = "model.json"\nedits = "edits.toml"\noutput = "edited.json"'
DETECT = 'command = "ot detect"\nsources = "archive"\noutput = "tops"'


@pytest.fixture
def job(storms, tmp_path):
    (tmp_path / "archive").symlink_to(storms.archive)
    shutil.copy(storms.model, tmp_path / "model.json")
    shutil.copy(ROOT / "jobs/paper-edits.toml", tmp_path / "edits.toml")

    def run(*steps, top="", **settings):
        (tmp_path / "job.toml").write_text("\n[[steps]]\n".join([top, *steps]))
        return stormlens.run(tmp_path / "job.toml", **settings)

    return run


def test_an_edited_model_is_kept_only_while_its_parent_is(job, storms, tmp_path):
    steps = EDIT, f'{DETECT}\nmodel = "edited.json"', DETECT.replace("tops", "texture")
    assert [step.scenes for step in job(*steps, top="tropopause = 220").steps[1:]] == [12, 12]
    assert [step.scenes for step in job(*steps, top="tropopause = 220").steps[1:]] == [0, 0]
    stormlens.load_model(storms.model).model_copy(update={"intercept": 1.0}).save(
        tmp_path / "model.json"
    )
    with pytest.raises(stormlens.UsageError, match="would replace"):
        job(*steps, top="tropopause = 220")


def test_an_edited_model_is_kept_only_while_its_threshold_is_picked_alike(job):
    edit, detect = f'{EDIT}\narchive = "archive"\n', f'{DETECT}\nmodel = "edited.json"'
    job(edit, detect)
    for change in ("max_zenith = 50", "mask_warm_labels = true"):
        with pytest.raises(stormlens.UsageError, match="would replace"):
            job(edit + change, detect)
    assert job(edit + "max_zenith = 65\nworkers = 1", detect).steps[1].scenes == 0


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (EDIT.replace("edits.toml", "wrong.toml"), "Did you mean temperature"),
        (
            'command = "ot train"\narchive = "archive"\noutput = "new.json"\n[[steps]]\n'
            + EDIT.replace("edits.toml", "wrong.toml").replace("model.json", "new.json"),
            "Did you mean temperature",
        ),
        (
            'command = "ot catalog"\nstore = "tops"\noutput = "t.csv"\nreports = "r.csv"',
            "but no time",
        ),
        ('command = "ot compare"\ncontenders = ["tops"]\noutput = "out"', "2 to 12"),
        (
            'command = "ot explain"\nmodel = "model.json"\noutput = "out"\nat = [37, -99]',
            "needs scenes",
        ),
    ],
)
def test_a_later_steps_mistake_is_found_before_any_work(job, tmp_path, step, message):
    (tmp_path / "wrong.toml").write_text('[[edits]]\nterm = "temprature"\naction = "flatten"')
    (tmp_path / "r.csv").write_text("lat,lon\n1,2")
    with pytest.raises(stormlens.UsageError, match=message):
        job(DETECT, step)
    assert not (tmp_path / "tops").exists()
