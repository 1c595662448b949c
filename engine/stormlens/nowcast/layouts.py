"""Between our axes and units, and those of a network. Axes are spelt as in "btchw"."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from stormlens.errors import UsageError
from stormlens.nowcast.spec import Spec

Z_R = (200.0, 1.6)


def network_input(rain: Tensor, spec: Spec) -> Tensor:
    """From mm/h over (batch, frame, y, x)."""
    values = rain
    if spec.transform == "log1p":
        values = rain.log1p()
    elif spec.transform == "dbz":
        values = (10 * (Z_R[0] * rain ** Z_R[1]).log10()).clamp(min=0)
    if (spec.input_mean, spec.input_std) != (0, 1):
        values = (values - spec.input_mean) / spec.input_std
    own = "btchw" if "c" in spec.layout else "bthw"
    values = values[:, :, None] if "c" in spec.layout else values
    return values.permute([own.index(axis) for axis in spec.layout]).contiguous()


def as_rate(values: Tensor, spec: Spec) -> Tensor:
    """mm/h, from an output in the units of the input."""
    values = values * spec.input_std + spec.input_mean
    if spec.transform == "dbz":
        return (10 ** (values.clamp(max=100) / 10) / Z_R[0]) ** (1 / Z_R[1])
    return values.clamp(max=20).expm1() if spec.transform == "log1p" else values


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []

    def note(tensor: Tensor) -> Tensor:
        found.append(tensor)
        return tensor

    map_tensors(note, value)
    return found


def map_tensors(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))([map_tensors(change, v) for v in value])
    if isinstance(value, Mapping):
        return type(value)(**{key: map_tensors(change, item) for key, item in value.items()})
    return value


def guess_axes(what: str, one: torch.Size, two: torch.Size, spec: Spec, given: str | None) -> str:
    """From a tensor's shapes for batches of one and of two. B is a batch with time folded in."""
    grown = [axis for axis, sizes in enumerate(zip(one, two, strict=False)) if len(set(sizes)) > 1]
    fits = len(one) == len(two) and len(grown) == 1
    if given and fits and len(given) == len(one) and given.index("b") == grown[0]:
        return given.replace("b", "b" if one[grown[0]] == 1 else "B")
    if given or not fits or not 3 <= len(one) <= 5 or grown[0] > 1:
        raise UsageError(
            f"{what} has the shape {tuple(two)} for a batch of 2, which is not "
            f"{given or 'a map with a batch axis and channels'}. Choose another, or state its axes."
        )
    maps = "hw" + "c" * (spec.layout.endswith("c") and len(one) > 3)
    others = [axis for axis in range(len(one) - len(maps)) if axis != grown[0]]
    names = "t" if maps == "hwc" else "c"
    if len(others) == 2:
        is_time = [one[axis] == spec.frames for axis in others]
        sizes = [one[axis] for axis in others]
        shorter = sizes[0] < sizes[1] if len(set(sizes)) > 1 else "ct" not in spec.layout
        first = is_time[0] if sum(is_time) == 1 else shorter
        names = "tc" if first else "ct"
    leading = dict(zip(others, names, strict=False)) | {grown[0]: "bB"[one[grown[0]] > 1]}
    return "".join(leading[axis] for axis in sorted(leading)) + maps


def with_folding(axes: str, dry: Tensor, first_wet: Tensor) -> str:
    """T for B where time runs slower than the batch, as the dry second of two samples shows."""
    if "B" not in axes:
        return axes
    moved = (first_wet - dry).abs().nan_to_num()
    return min(
        axes, axes.replace("B", "T"), key=lambda own: over_btchw(moved, own, 2)[1].sum().item()
    )


def over_btchw(tensor: Tensor, axes: str, batch: int) -> Tensor:
    """A view, so that it also finds the same places in a gradient."""
    for folded, (sizes, unfolded) in {"B": ((batch, -1), "bt"), "T": ((-1, batch), "tb")}.items():
        if folded in axes and "t" not in axes:
            tensor = tensor.unflatten(axes.index(folded), sizes)
            axes = axes.replace(folded, unfolded)
    for axis in "tc":
        if axis not in axes:
            tensor, axes = tensor[..., None], axes + axis
    return tensor.permute([axes.lower().index(axis) for axis in "btchw"])
