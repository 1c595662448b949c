"""What release 0.5.0 stored, all of it synthetic. `seca-1.tar.gz` is never made again."""

import tarfile
from pathlib import Path

import pandas as pd
import pytest

import stormlens


def test_a_saliency_store_and_a_report_open(tmp_path):
    with tarfile.open(Path(__file__).with_name("seca-1.tar.gz")) as file:
        file.extractall(tmp_path, filter="data")
    assert stormlens.open(tmp_path / "maps")["saliency"].notnull().sum() == 12 * 8 * 8
    inputs = (tmp_path / name for name in ("boxes.csv", "predictions.csv", "new", "maps"))
    stormlens.seca_analyze(*inputs)
    now, then = (
        pd.read_parquet(tmp_path / name / "numerical.parquet") for name in ("new", "report")
    )
    pd.testing.assert_frame_equal(now, then)
    wanted = pd.read_csv(tmp_path / "report/concepts.csv", index_col=0).loc[
        "fire", "point_biserial"
    ]
    assert stormlens.seca_query(tmp_path / "report", "fire")[
        "point_biserial"
    ].item() == pytest.approx(wanted)
