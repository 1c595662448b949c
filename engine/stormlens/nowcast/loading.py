"""From a factory's name and a file of weights to a PyTorch module."""

import hashlib
import importlib
import inspect
import pickle
import sys
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from torch import nn

from stormlens.archive.storage import PathLike, local_path, read_small_file
from stormlens.errors import UsageError
from stormlens.nowcast.compute import seeded
from stormlens.nowcast.spec import Spec
from stormlens.nowcast.tensors import LARGEST_FILE_BYTES, Tensors, from_bytes
from stormlens.nowcast.unet import UNet

WRAPPERS = ("state_dict", "model_state_dict", "model")
PREFIXES = ("module.", "_orig_mod.", "model.")  # of DataParallel, torch.compile and Lightning


def locate(network: str) -> tuple[str, str]:
    """`module:factory`, and the folder to look in first, for it or for `file.py:factory`."""
    place, _, function = network.rpartition(":")
    if place.endswith(".py"):
        if not (path := local_path(place)).is_file():
            raise UsageError(f"{path} does not exist.")
        if "." in path.stem:
            raise UsageError(f"Python cannot import {path}. Rename it, with no dot before .py.")
        return f"{path.stem}:{function}", str(path.parent)
    return network, str(Path.cwd())


def _factory(name: str, folder: str) -> Any:
    module, _, function = name.partition(":")
    if folder not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()
    try:
        found: Any = importlib.import_module(module)
    except Exception as error:
        raise UsageError(
            f"The network's module {module} cannot be imported ({type(error).__name__}: {error}). "
            "Install it, run in its folder, or give network as FILE.py:factory."
        ) from None
    beside = Path(folder, f"{module}.py")
    if beside.is_file() and not beside.samefile(found.__file__ or folder):
        raise UsageError(f"Another module is named {module} too. Rename {beside}.")
    try:
        for part in function.split("."):
            found = getattr(found, part)
    except AttributeError:
        raise UsageError(f"The module {module} has no {function}.") from None
    return found


def source_sha256(spec: Spec, folder: str) -> str:
    return code_sha256(build(spec, folder), str(spec.factory))


def code_sha256(module: nn.Module, factory: str) -> str:
    """Of the files of the factory and of its layers, so that an edit counts as another network."""
    kinds = {kind for layer in module.modules() for kind in type(layer).__mro__}
    names, digest = {kind.__module__ for kind in kinds}, hashlib.sha256()
    for name in sorted(names | {factory.partition(":")[0]}):
        if name.partition(".")[0] != "torch":
            with suppress(OSError, TypeError, KeyError):
                digest.update(Path(inspect.getfile(sys.modules[name])).read_bytes())
    return digest.hexdigest()


def build(spec: Spec, folder: str) -> nn.Module:
    if not spec.factory:
        unet = seeded(0, lambda: UNet(spec.frames, len(spec.thresholds) + 1))
        return unet.to(memory_format=torch.channels_last)
    return _built(spec.factory, folder)


def build_users(factory: str, folder: str, weights: PathLike | None) -> nn.Module:
    module = _built(factory, folder)
    if weights:
        load_weights(module, weights)
    if any(map(nn.parameter.is_lazy, module.state_dict().values())):
        raise UsageError(f"{factory}() has lazy layers with no values yet. Give weights.")
    return module


def _built(name: str, folder: str) -> nn.Module:
    factory = _factory(name, folder)
    try:
        module = seeded(0, factory)
    except Exception as error:
        raise UsageError(f"{name}() failed: {type(error).__name__}: {error}") from None
    if not isinstance(module, nn.Module) or isinstance(module, torch.jit.ScriptModule):
        raise UsageError(
            f"{name}() gives a {type(module).__name__}. It must give a torch.nn.Module "
            "that is not TorchScript."
        )
    return module


def load_weights(module: nn.Module, file: PathLike) -> None:
    state, own = _read_state(local_path(file)), module.state_dict()
    for prefix in PREFIXES:
        if state.keys() != own.keys() and all(name.startswith(prefix) for name in state):
            state = {name.removeprefix(prefix): value for name, value in state.items()}
    # safetensors keeps only one name of weights that are tied.
    given = {own[name].data_ptr() for name in own.keys() & state.keys()}
    state = {name: value for name, value in own.items() if value.data_ptr() in given} | state
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        detail = " ".join(str(error).partition("\n")[2].split())[:400]
        raise UsageError(f"{file} holds another network's weights. {detail}") from None


def _read_state(path: Path) -> dict[str, Any]:
    content = read_small_file(path, "a file of weights", LARGEST_FILE_BYTES)
    try:
        if content[8:9] == b"{":
            return safetensors.torch.load(content)
        state = torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError) as error:
        if "eights only" in str(error).replace("_", " ") and zipfile.is_zipfile(path):
            raise UsageError(
                f"{path} holds Python objects, which are not loaded since they can run code. Save "
                "the network's state_dict(), or use safetensors."
            ) from None
        state = None
    except (SafetensorError, EOFError, LookupError, ValueError, OSError):
        state = None
    for key in WRAPPERS:
        if isinstance(state, Mapping) and isinstance(state.get(key), Mapping):
            state = state[key]
    if not isinstance(state, Mapping) or not all(isinstance(name, str) for name in state):
        raise UsageError(f"{path} is damaged, or is neither safetensors nor a PyTorch state dict.")
    return dict(state)


def read_unet(file: PathLike) -> tuple[Spec, Tensors]:
    """A file that `nowcast train` wrote."""
    path = local_path(file)
    found = from_bytes(read_small_file(path, "a file of weights", LARGEST_FILE_BYTES))
    with suppress(ValidationError, LookupError, TypeError):
        if found and not (spec := Spec.model_validate(found.about["spec"])).factory:
            return spec, found
    raise UsageError(
        f"{path} is damaged, or is not from `stormlens nowcast train`. For weights of your own "
        "network, give network as module:factory too."
    )
