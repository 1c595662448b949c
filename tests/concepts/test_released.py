"""What release 0.4.0 stored, all of it synthetic. `radar-1.tar.gz` is never made again."""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stormlens
from stormlens.nowcast.loading import read_unet


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).with_name("radar-1.tar.gz")) as file:
        file.extractall(tmp_path, filter="data")
    return tmp_path


def test_a_discovery_scores_its_archive_as_it_did(released):
    assert stormlens.check(released / "radar").scenes == 160
    network = "tests.support.networks:Blocks"
    stormlens.concepts_apply(
        released / "atlas", released / "radar", released / "new", network=network
    )
    then, now = (pd.read_parquet(released / name / "concepts.parquet") for name in ("atlas", "new"))
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-3, atol=1e-3)
    assert stormlens.concepts_similar(released / "atlas", time=then["time"][0])["distance"][1] > 0


def test_a_unet_and_a_surveys_key_open(released):
    spec, weights = read_unet(released / "unet.safetensors")
    assert spec.lead == 30 and all(np.isfinite(array).all() for array in weights.arrays.values())
    (sheet := released / "sheet.csv").write_text("question,answer\n1,A")
    assert (
        stormlens.concepts_survey(
            released / "atlas", released / "survey", answers=sheet
        ).respondents
        == 1
    )
