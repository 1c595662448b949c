"""The embedded network: a small U-Net from a few frames to the logits of rain classes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

LAYER = "bottleneck"
STRIDE = 4
REACH = 48  # pixels around an output that it depends on
FAINT_MM_H = 0.1


def _convolution(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    """Batch norm is per pixel once trained, so a tile gives what the whole grid would."""
    convolve = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolve, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    """Without the sum, dilation would scatter a system's activations far beyond it."""

    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.change = _convolution(channels, channels, dilation=dilation)

    def forward(self, values: Tensor) -> Tensor:
        changed: Tensor = values + self.change(values)
        return changed


class UNet(nn.Module):
    """Takes mm/h over (batch, frame, y, x)."""

    def __init__(self, frames: int, classes: int) -> None:
        super().__init__()
        self.fine = _convolution(frames, 16)
        self.middle = nn.Sequential(_convolution(16, 32, 2), _convolution(32, 32))
        self.bottleneck = nn.Sequential(
            _convolution(32, 48, 2), *(_Residual(48, dilation) for dilation in (1, 2, 3))
        )
        self.to_middle, self.to_fine = nn.Conv2d(48, 32, 1), nn.Conv2d(32, 16, 1)
        self.decoder = _convolution(32, 32)
        self.head = nn.Conv2d(16, classes, 3, padding=1)

    def forward(self, rain: Tensor) -> Tensor:
        scaled = torch.log1p(rain / FAINT_MM_H).div_(3)
        fine = self.fine(scaled.contiguous(memory_format=torch.channels_last))
        middle = self.middle(fine)
        middle = self.decoder(middle + _doubled(self.to_middle(self.bottleneck(middle))))
        logits: Tensor = self.head(functional.relu(fine + _doubled(self.to_fine(middle))))
        return logits


def _doubled(values: Tensor) -> Tensor:
    return functional.interpolate(values, scale_factor=2.0)
