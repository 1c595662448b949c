"""What blocks do to each cell: where shuffles centre it, and how much more it then varies.

Evidence allows for both. Else the concept that lasts longest would set the bar for all others.
"""

from typing import NamedTuple

import numpy as np

from stormlens.kernels.jit import Array
from stormlens.seca.classes import Classes
from stormlens.seca.evidence import Evidence
from stormlens.seca.moments import ratio
from stormlens.seca.shuffles import RowShuffles

FEWEST_GROUPS, MOST_GROUPS, SUMS_OF_GROUPS = 20, 1000, 1 << 20


class Baseline(NamedTuple):
    """Over (class, column)."""

    shifts: Array
    scales: Array


def survey_shuffles(table: Evidence, shuffles: RowShuffles, blocks: Array, numbers: range) -> Array:
    """Totals of each cell's sum, of its square, and of its class's clumping."""
    classes, drawn, groups = (
        len(table.moments.sizes),
        shuffles.drawn(numbers),
        _groups(table, blocks),
    )
    sums = table.standardised(*table.summed(drawn, classes))
    clumping = np.sum([_clumping(_sizes(groups, labels, classes)) for labels in drawn], axis=0)
    return np.stack(np.broadcast_arrays(sums.sum(axis=0), (sums**2).sum(axis=0), clumping[:, None]))


def allow_for_blocks(
    table: Evidence, classes: Classes, totals: Array, count: int
) -> tuple[Baseline, Array, Array]:
    """From `count` shuffles' totals: a baseline, the real evidence on it, and design effects."""
    assert classes.blocks is not None
    (real, own), rows = table.observed(), len(classes.labels)
    independent, excess = (own * (rows - own) / (rows - 1)).T, table.standardised(real, own)[0]
    # The real labels count as one more shuffle, so that they stay exchangeable with the others.
    shifts = (totals[0] + excess) / (count + 1)
    scales = (((totals[1] + excess**2) / (count + 1) - shifts**2) / independent).clip(1)
    evidence = np.minimum(
        table.evidence(table.shifted(real, own, shifts), own), table.evidence(real, own)
    )
    evidence *= excess * (excess - shifts) > 0

    groups = _groups(table, classes.blocks)
    sizes = _sizes(groups, classes.labels, len(excess))
    sums = table.summed((groups * len(excess) + classes.labels)[None], sizes.size)
    inside = table.standardised(*sums).reshape(*sizes.shape, -1)
    # No shuffle keeps a class in the very largest blocks, or a block beside one like it.
    lost = ratio(_clumping(sizes)[:, None], totals[2] / count).clip(1)
    lost *= 1 + 2 * np.outer(_persistence(_excess(sizes)), _persistence(inside.sum(axis=1)))
    of_shuffles = (totals[1] / count - (totals[0] / count) ** 2) / independent
    design_effects = np.maximum(1 + (of_shuffles - 1).clip(0) * lost, _robust(table, inside, sizes))
    return Baseline(shifts, scales), evidence / (1 + (scales - 1) * lost), design_effects


def _groups(table: Evidence, blocks: Array) -> Array:
    """Each row's. Where blocks are many, neighbours are pooled to save memory."""
    room = min(max(SUMS_OF_GROUPS // table.moments.excess.size, FEWEST_GROUPS), MOST_GROUPS)
    count = int(blocks.max()) + 1
    return blocks if count <= room else blocks * room // count


def _sizes(groups: Array, labels: Array, classes: int) -> Array:
    """Over (group, class)."""
    cells = (groups.max() + 1) * classes
    return np.bincount(groups * classes + labels, minlength=cells).reshape(-1, classes)


def _excess(sizes: Array) -> Array:
    return np.asarray(sizes - np.outer(sizes.sum(axis=1), sizes.sum(axis=0)) / sizes.sum())


def _clumping(sizes: Array) -> Array:
    own = sizes.sum(axis=0)
    return ratio((_excess(sizes) ** 2).sum(axis=0), own * (1 - own / own.sum()))


def _persistence(excess: Array) -> Array:
    """The correlation from one group to the next, where it is positive."""
    return ratio((excess[1:] * excess[:-1]).sum(axis=0), (excess**2).sum(axis=0)).clip(0)


def _robust(table: Evidence, inside: Array, sizes: Array) -> Array:
    """By the cluster-robust variance, which sees an effect that differs from block to block."""
    moments, total, sizes = table.moments, inside.sum(axis=0), sizes[..., None]
    own, rest = moments.sizes[:, None], moments.rows - moments.sizes[:, None]
    outside, others = (values.sum(axis=1, keepdims=True) - values for values in (inside, sizes))
    pulls = (inside - sizes * total / own) / own - (outside + others * total / rest) / rest
    variance = (pulls**2).sum(axis=0) * len(sizes) / max(len(sizes) - 1, 1) * moments.variance
    labels, columns = np.indices(total.shape).reshape(2, -1)
    counts, _, variances = moments.sides((labels, columns))
    return ratio(variance, (variances / counts).sum(axis=0).reshape(total.shape))
