"""Scenes with tops where a test wants them."""

import numpy as np

import stormlens
from tests.support.noaa_files import counts_of, minutes, write_abi


def detect_planted(folder, scenes, shape=(40, 60), **options):
    """`scenes` has each minute's tops as (row, column). They are added to `folder`/tops."""
    files = []
    for minute, tops in scenes.items():
        kelvin = np.full(shape, 220.0)
        for top in tops:
            kelvin[top] = 202
        files.append(write_abi(folder / "in", 13, counts_of(kelvin), minutes(minute), **options))
    stormlens.ot_detect(files, folder / "tops", chunk_scenes=1)
    return folder / "tops"
