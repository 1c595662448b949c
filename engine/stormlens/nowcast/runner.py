"""One copy of a network on one device, on inputs of one size: its layer, forecast and gradients."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from stormlens.archive.window import Shape
from stormlens.errors import StormlensError, UsageError
from stormlens.nowcast import layouts
from stormlens.nowcast.spec import Spec
from stormlens.settings import nearest

MOST_LAYERS_NAMED = 80
SOFTNESS = 0.25  # of the step from class to class of a rate, in its logarithm
TINY_MM_H = 0.01


class _Enough(BaseException):
    """Ends a pass once the layer has given its last output."""


class Runner:
    """Takes mm/h over (batch, frame, y, x). For one thread at a time."""

    def __init__(self, module: nn.Module, spec: Spec, shape: Shape, device: torch.device) -> None:
        self.module, self.spec = module.to(device).eval().requires_grad_(False), spec
        self.shape, self.device = shape, device
        weights = (weight.dtype for weight in module.parameters() if weight.is_floating_point())
        self._dtype = next(weights, torch.float32)
        self._layer = self._find_layer()
        (calls, forecast), (pairs, forecasts) = (self._dry_pass(batch) for batch in (1, 2))
        if not calls:
            raise UsageError(f"The network never calls {spec.layer}. {self._layers()}")
        self._calls, what = len(calls), f"The output of {spec.layer}"
        self._part = self._find_part(calls[-1])
        probe = torch.zeros(2, spec.frames, *shape)
        probe[0] = 1
        wets, wet_forecast = self._noted_pass(probe)
        one, two, wet = (layouts.tensors_in(own[-1])[self._part] for own in (calls, pairs, wets))
        axes = layouts.guess_axes(what, one.shape, two.shape, spec, spec.layer_axes)
        self._axes = layouts.with_folding(axes, two, wet)
        axes = layouts.guess_axes(
            "The forecast", forecast.shape, forecasts.shape, spec, spec.output_axes
        )
        self._forecast_axes = layouts.with_folding(axes, forecasts, wet_forecast)
        self._stride_of("The forecast", forecast, self._forecast_axes)
        self._classes(forecast, 1)
        self._dry_calls = {1: calls, 2: pairs}
        self.stride = self._stride_of(what, one, self._axes)
        self.dry = self._cells(one, 1).clone()
        if not self.dry.isfinite().all():
            raise self.not_finite("a dry input")

    def not_finite(self, when: str) -> StormlensError:
        return StormlensError(
            f"The activations of {self.spec.layer} are NaN or infinite for {when}, although the "
            "input is finite. Check the weights, and transform, input_mean and input_std."
        )

    @torch.no_grad()
    def activations(self, rain: Tensor) -> Tensor:
        """Over (batch, channel, y, x), less what a dry input gives. Later layers do not run."""
        found = []

        def stop(call: int, output: Any) -> None:
            if call == self._calls - 1:
                found.append(layouts.tensors_in(output)[self._part])
                raise _Enough

        try:
            self._pass(rain, stop)
        except _Enough:
            return self._cells(found[0], len(rain)) - self.dry
        raise UsageError(f"The network calls {self.spec.layer} for some inputs only.")

    @torch.no_grad()
    def forecast(self, rain: Tensor, blanked: bool = False) -> Tensor:
        """Probabilities over (batch, class, y, x). A blanked layer acts as if it were dry."""
        if blanked and len(rain) not in self._dry_calls:
            self._dry_calls[len(rain)] = self._dry_pass(len(rain))[0]

        def blank(call: int, _: Any) -> Any:
            dry = self._dry_calls[len(rain)][call] if blanked else None
            return layouts.map_tensors(torch.clone, dry)

        return self._classes(self._pass(rain, blank), len(rain))

    def tracked_forecast(self, rain: Tensor) -> Tensor:
        """As `forecast`, with a gradient that leads back to the rain."""
        return self._classes(self._pass(rain, lambda *_: None), len(rain))

    @torch.enable_grad()
    def gradients(self, rain: Tensor, counted: Tensor) -> Tensor:
        """Of each class's expected area in the `counted` pixels, stacked as further channels."""
        nudges: list[Tensor] = []

        def nudge(call: int, output: Any) -> Any:
            if call == self._calls - 1:
                own = layouts.tensors_in(output)[self._part]
                nudges.append(torch.zeros_like(own, requires_grad=True))
                nudged = own + nudges[0]
                return layouts.map_tensors(lambda t: nudged if t is own else t, output)
            return None

        areas = (self._classes(self._pass(rain, nudge), len(rain)) * counted).sum((0, 2, 3))
        try:
            found = [torch.autograd.grad(area, nudges, retain_graph=True)[0] for area in areas]
        except RuntimeError as error:
            raise UsageError(
                f"No gradient leads from the forecast to {self.spec.layer}, so influence cannot be "
                "measured. Rid the network of no_grad, detach and operations in place, or choose "
                f"another layer. PyTorch says: {str(error).partition('.')[0]}."
            ) from None
        return torch.cat([self._cells(gradient, len(rain)) for gradient in found], dim=1)

    def _pass(self, rain: Tensor, at_layer: Callable[[int, Any], Any]) -> Tensor:
        calls = iter(range(1 << 62))
        hook = self._layer.register_forward_hook(lambda _, __, out: at_layer(next(calls), out))
        given = layouts.network_input(rain.to(self.device), self.spec).to(self._dtype)
        try:
            outputs = layouts.tensors_in(self.module(given))
        except Exception as error:
            raise UsageError(
                f"The network failed on an input of {tuple(given.shape)} ({self.spec.layout}): "
                f"{type(error).__name__}: {error}. Check frames, layout, multiple and input_size."
            ) from None
        finally:
            hook.remove()
        if not outputs:
            raise UsageError("The network returns no tensor.")
        return outputs[0]

    def _dry_pass(self, batch: int) -> tuple[list[Any], Tensor]:
        return self._noted_pass(torch.zeros(batch, self.spec.frames, *self.shape))

    @torch.no_grad()
    def _noted_pass(self, rain: Tensor) -> tuple[list[Any], Tensor]:
        """The layer's output at each call, and the network's."""
        calls: list[Any] = []
        output = self._pass(
            rain, lambda _, own: calls.append(layouts.map_tensors(torch.clone, own))
        )
        return calls, output

    def _cells(self, tensor: Tensor, batch: int) -> Tensor:
        last = layouts.over_btchw(tensor, self._axes, batch)[:, -1].float()
        return _resized(last, (-(-self.shape[0] // self.stride), -(-self.shape[1] // self.stride)))

    def _classes(self, output: Tensor, batch: int) -> Tensor:
        spec, count = self.spec, len(self.spec.thresholds) + 1
        maps = layouts.over_btchw(output, self._forecast_axes, batch).float()
        wanted = 1 if spec.forecasts == "rate" else count
        if not spec.output_axes and maps.shape[2] != wanted == maps.shape[1]:
            maps = maps.transpose(1, 2)
        if maps.shape[2] != wanted:
            raise UsageError(
                f"The forecast has {maps.shape[2]} channels, and {spec.forecasts} for "
                f"{count - 1} thresholds would have {wanted}. Check forecasts and thresholds."
            )
        step = spec.lead / spec.frame_step - 1 if maps.shape[1] > 1 else 0
        if not 0 <= step < maps.shape[1] or abs(step - round(step)) > 1e-6:
            raise UsageError(
                f"The network forecasts {maps.shape[1]} steps of {spec.frame_step:g} minutes, and "
                f"a lead of {spec.lead:g} is none of them."
            )
        maps = _resized(maps[:, round(step)], self.shape)
        if spec.forecasts != "rate":
            return maps.softmax(1) if spec.forecasts == "logits" else maps
        rate = layouts.as_rate(maps, spec).clamp(min=0) + TINY_MM_H
        edges = maps.new_tensor(spec.thresholds)[:, None, None] + TINY_MM_H
        reached = ((rate / edges).log() / SOFTNESS).sigmoid()
        return -torch.diff(reached, dim=1, prepend=torch.ones_like(rate), append=0 * rate)

    def _find_layer(self) -> nn.Module:
        layers: dict[str, nn.Module] = dict(self.module.named_modules(remove_duplicate=False))
        if self.spec.layer and self.spec.layer in layers:
            return layers[self.spec.layer]
        if not self.spec.layer:
            raise UsageError(f"layer is missing. {self._layers()}")
        close = nearest(self.spec.layer, layers, 0.6)
        guess = f" Did you mean {close}?" * bool(close)
        raise UsageError(f"The network has no layer {self.spec.layer}.{guess} {self._layers()}")

    def _layers(self) -> str:
        names = [name for name, _ in self.module.named_modules() if name]
        shown = set(sorted(names, key=lambda name: name.count("."))[:MOST_LAYERS_NAMED])
        more = f", and {len(names) - len(shown):,} within them" * (len(names) > len(shown))
        return f"Its layers are: {', '.join(name for name in names if name in shown)}{more}."

    def _find_part(self, output: Any) -> int:
        shapes, part = [tuple(t.shape) for t in layouts.tensors_in(output)], self.spec.layer_part
        if part is None:
            part = next((n for n, shape in enumerate(shapes) if len(shape) >= 4), len(shapes))
        if part >= len(shapes):
            raise UsageError(
                f"{self.spec.layer} gives tensors of the shapes {shapes}. Choose a layer, and a "
                "layer_part from 0, that is a map with channels."
            )
        return part

    def _stride_of(self, what: str, tensor: Tensor, axes: str) -> int:
        """A map that has lost its rim would be stretched, and every outline misplaced."""
        cells = tensor.shape[axes.index("h")], tensor.shape[axes.index("w")]
        stride = max(round(self.shape[0] / cells[0]), 1)
        rims = (abs(side / stride - count) for side, count in zip(self.shape, cells, strict=True))
        if min(cells) < 2 or max(rims) > 1:
            raise UsageError(
                f"{what} has maps of {cells} for inputs of {self.shape}. They must cover the "
                "input in cells of one size, and not be single points. Pad the convolutions, "
                "choose another layer, or state the axes."
            )
        return stride


def _resized(maps: Tensor, shape: Shape) -> Tensor:
    return maps if maps.shape[2:] == shape else functional.interpolate(maps, shape, mode="bilinear")
