"""A shallow decision tree that imitates the model from the concepts, and how well it does."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from stormlens.kernels.jit import Array
from stormlens.runtime.engine import Engine
from stormlens.seca.classes import Classes
from stormlens.seca.summary import Leaf, Tree
from stormlens.seca.table import NOT, Table, ones_in, strips, unpacked
from stormlens.settings import Study

FOLDS, FEWEST_IN_A_LEAF = 5, 5
MOST_CELLS, FEWEST_ROWS = 1 << 22, 2000


def fit_tree(engine: Engine, table: Table, classes: Classes, settings: Study) -> Tree | None:
    """Each row is held out once, together with its whole block."""
    random = np.random.default_rng(settings.seed)
    columns = np.flatnonzero(ones_in(table.bits) >= FEWEST_IN_A_LEAF)
    if not len(columns):
        return None
    rows = np.sort(random.permutation(table.rows)[: max(MOST_CELLS // len(columns), FEWEST_ROWS)])
    parts = (table.bits[columns[strip]] for strip in strips(len(columns), table.rows))
    present = np.concatenate([unpacked(bits, table.rows)[:, rows] for bits in parts]).T
    present, labels = present.astype(np.float32), classes.labels[rows]
    units = np.unique(rows if classes.blocks is None else classes.blocks[rows], return_inverse=True)
    folds = (random.permutation(len(units[0])) % FOLDS)[units[1]]

    def fitted(fold: int) -> Any:
        tree = DecisionTreeClassifier(
            max_depth=settings.tree_depth,
            min_samples_leaf=FEWEST_IN_A_LEAF,
            random_state=settings.seed,
        )
        return tree.fit(present, labels, folds != fold)

    held_out = range(folds.max() + 1 if folds.any() else 0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        whole, *trees = engine.all(fitted, [FOLDS, *held_out])
    right = usual = 0
    for fold, tree in zip(held_out, trees, strict=True):
        own = folds == fold
        right += int((tree.predict(present[own]) == labels[own]).sum())
        usual += int((np.bincount(labels[~own]).argmax() == labels[own]).sum())
    names = [str(table.names[n]) for n in columns.tolist()]
    return Tree(
        rows=len(rows),
        fidelity=right / len(rows) if trees else None,
        baseline=usual / len(rows) if trees else None,
        leaves=list(_leaves(whole.tree_, 0, [], names, classes.names[whole.classes_].to_numpy())),
    )


def _leaves(
    tree: Any, node: int, path: list[str], names: list[str], classes: Array
) -> Iterator[Leaf]:
    """A branch whose leaves all say the same is one leaf."""
    shares, below = tree.value[node, 0], list[Leaf]()
    if tree.children_left[node] >= 0:
        name = names[tree.feature[node]]
        for child, test in ((tree.children_right, name), (tree.children_left, NOT + name)):
            below += _leaves(tree, child[node], [*path, test], names, classes)
    if len({leaf.predicted for leaf in below}) > 1:
        yield from below
    else:
        yield Leaf(
            conditions=path,
            predicted=str(classes[shares.argmax()]),
            rows=tree.n_node_samples[node],
            share=shares.max() / shares.sum(),
        )
