"""How well a discovery on synthetic radar has found what was planted."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from stormlens.concepts import synthetic
from stormlens.concepts.demo import event_times
from stormlens.concepts.parts import times_of
from stormlens.concepts.systems import box_of, outline_of

UNMIXED_SHARE, PRESENT_SHARE = 0.9, 0.2


def planted_shares(table, events, seed=0):
    """Of the rain in each system's outline, over (system, mechanism)."""
    numbers, frames = np.divmod(np.searchsorted(event_times(events).ravel(), times_of(table)), 10)
    shares, rows = np.zeros((len(table), len(synthetic.MECHANISMS))), table.to_dict("records")
    for number in np.unique(numbers):
        rain = synthetic.event(seed, number)
        for n in np.flatnonzero(numbers == number):
            box, cell = box_of(rows[n]), rows[n]["cell_pixels"]
            own = rain[:, frames[n], box.top : box.bottom, box.left : box.right]
            shares[n] = own[:, outline_of(rows[n]).repeat(cell, 0).repeat(cell, 1)].sum(axis=1)
    return shares / shares.sum(axis=1, keepdims=True)


def held_out(folder, split):
    table = pd.read_parquet(folder / "concepts.parquet")
    return table[np.isin(split.starts(times_of(table)), split.test)]


def rand_index(shares, labels):
    """On the unmixed systems."""
    unmixed = shares.max(axis=1) >= UNMIXED_SHARE
    return adjusted_rand_score(shares.argmax(axis=1)[unmixed], np.asarray(labels)[unmixed])


def overlaps_found(shares, table):
    """The share of overlaps that have a concept of each mechanism, and of unmixed that have two.

    A concept stands for the mechanism that most of its unmixed systems have.
    """
    unmixed, present = shares.max(axis=1) >= UNMIXED_SHARE, shares >= PRESENT_SHARE
    meanings = pd.Series(shares.argmax(axis=1))[unmixed].groupby(
        table["concept"].to_numpy()[unmixed]
    )
    meaning = meanings.agg(lambda own: own.mode()[0]).to_dict()
    found = np.array(
        [
            np.isin(range(shares.shape[1]), [meaning.get(c, -1) for c in own])
            for own in table["concepts"]
        ]
    )
    both = (found | ~present).all(axis=1)[present.sum(axis=1) == 2]
    return both.mean(), (found.sum(axis=1) > 1)[unmixed].mean()
