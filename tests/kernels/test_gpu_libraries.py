"""The simulator's stand-in for CuPy offers nothing that the real one does not."""

import ast
import inspect
import re
from importlib.util import find_spec
from pathlib import Path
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


def test_cupy_takes_the_numpy_functions_that_the_stand_in_does():
    assert {name for name in our_cupy._FUNCTIONS if hasattr(cupy, name)} == our_cupy._FUNCTIONS


def public_functions(folder):
    """Read, as importing cuCIM needs a card."""
    nodes = (node for path in folder.glob("*.py") for node in ast.parse(path.read_text()).body)
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
    return {f.name: [one.arg for one in (*f.args.args, *f.args.kwonlyargs)] for f in functions}


def test_the_stand_in_for_cucim_has_the_real_names_and_arguments():
    ours = public_functions(Path(our_cupyx.__file__).parent / "cucim/skimage")
    real, theirs = Path(find_spec("cucim").origin).parent / "skimage", {}
    for package in ("feature", "measure", "morphology"):
        theirs |= public_functions(real / package)
    assert len(ours) == 4
    for name, arguments in ours.items():
        assert arguments == [argument for argument in theirs[name] if argument in arguments]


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
