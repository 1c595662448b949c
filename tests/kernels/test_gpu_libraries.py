"""The simulator's stand-in for CuPy offers nothing that the real one does not."""

import inspect
import re
from types import SimpleNamespace

import cupy
import cupyx
import pytest

from tests.gpu.no_card import cupy as our_cupy
from tests.gpu.no_card import cupyx as our_cupyx


def offered(ours, path):
    """Each public name of the stand-in, and each class's constructor."""
    for name, value in vars(ours).items():
        is_imported = inspect.ismodule(ours) and not (
            isinstance(value, SimpleNamespace)
            or value in (our_cupy.cuda, our_cupy.ndarray)
            or getattr(value, "__module__", None) == ours.__name__
        )
        if is_imported or name.startswith("_"):
            continue
        yield f"{path}.{name}", value
        if isinstance(value, SimpleNamespace | type) or inspect.ismodule(value):
            yield from offered(value, f"{path}.{name}")


def parameters(function):
    try:
        return set(inspect.signature(function).parameters)
    except ValueError:  # Cython gives it in the first line of the docstring
        return set(re.findall(r"\w+", function.__doc__.splitlines()[0]))


NAMES = dict([*offered(our_cupy, "cupy"), *offered(our_cupyx, "cupyx")])


@pytest.mark.parametrize("path", NAMES)
def test_names_and_arguments_are_the_real_ones(path):
    ours, theirs = NAMES[path], SimpleNamespace(cupy=cupy, cupyx=cupyx)
    for name in path.replace("Stream.ptr", "Stream.null.ptr").split("."):
        theirs = getattr(theirs, name)
    if inspect.isclass(ours) and issubclass(ours, Exception):
        assert issubclass(theirs, ours.__base__)
    elif callable(ours) and ours is not our_cupy.ndarray:
        assert parameters(ours) <= parameters(theirs)
    elif isinstance(ours, int):
        assert ours == theirs
