"""Forecast networks that share nothing with stormlens's U-Net."""

import torch
from torch import nn
from torch.nn import functional


class Cell(nn.Module):
    def __init__(self, inputs, hidden):
        super().__init__()
        self.gates = nn.Conv2d(inputs + hidden, 4 * hidden, 3, padding=1)

    def forward(self, given, state):
        enter, forget, leave, new = self.gates(torch.cat([given, state[0]], 1)).chunk(4, 1)
        memory = forget.sigmoid() * state[1] + enter.sigmoid() * new.tanh()
        return leave.sigmoid() * memory.tanh(), memory


class Recurrence(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = Cell(6, 8)

    def forward(self, frames):
        state, outputs = (frames.new_zeros(len(frames), 8, *frames.shape[3:]),) * 2, []
        for frame in frames.unbind(1):
            state = self.cell(frame, state)
            outputs.append(state[0])
        return torch.stack(outputs, 1), state


class ConvLstm(nn.Module):
    """log1p of rain over (batch, time, 1, y, x) to six later frames, with a skip."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Sequential(nn.Conv2d(1, 6, 4, 4), nn.ReLU())
        self.memory = Recurrence()
        self.head = nn.Conv2d(8, 6, 1)
        self.unused = nn.Conv2d(1, 1, 1)

    def forward(self, frames):
        coarse = self.embed(frames.flatten(0, 1)).unflatten(0, frames.shape[:2])
        outputs, _ = self.memory(coarse)
        change = functional.interpolate(self.head(outputs[:, -1]), scale_factor=4.0)
        return frames[:, -1:] + 0.1 * change[:, :, None]


class Blocks(nn.Module):
    """Forecasts the mean of the last frame's blocks, which is channel 0 of `pool`."""

    def __init__(self):
        super().__init__()
        self.pool = nn.AvgPool2d(4)

    def forward(self, frames):
        return functional.interpolate(self.pool(frames.flip(1))[:, :1], scale_factor=4.0)[:, 0]


class ChannelsLast(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix, self.head = nn.Linear(4, 5), nn.Linear(5, 4)

    def forward(self, frames):
        return {"logits": self.head(self.mix(frames).relu())}


class TimeFirst(Blocks):
    """Over (time, batch, 1, y, x), with both folded into one axis."""

    def forward(self, frames):
        last = self.pool(frames.flatten(0, 1)).unflatten(0, frames.shape[:2])[-1]
        return functional.interpolate(last, scale_factor=4.0)


class Volume(nn.Module):
    """Its layer has 16 channels and 2 steps."""

    def __init__(self):
        super().__init__()
        self.mix = nn.Conv3d(1, 16, 3, padding=(0, 1, 1))

    def forward(self, frames):
        return self.mix(frames.transpose(1, 2)).mean((1, 2))


class Unpadded(Blocks):
    def __init__(self):
        super().__init__()
        self.pool = nn.AvgPool2d(9, 1)


class Frozen(Blocks):
    @torch.no_grad()
    def forward(self, frames):
        return super().forward(frames)


class Overflowing(Blocks):
    def __init__(self):
        super().__init__()
        self.pool = nn.Sequential(nn.AvgPool2d(4), Logarithm())


class Logarithm(nn.Module):
    def forward(self, values):
        return (2 - values).log()


def broken():
    raise RuntimeError("no such configuration")


class Stamps(nn.Module):
    """A small classifier of pictures of any size."""

    def __init__(self, channels=3, classes=2):
        super().__init__()
        self.maps = nn.Sequential(
            nn.Conv2d(channels, 16, 3, padding=1),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.Conv2d(16, 16, 3, 2, 1),
            nn.ReLU(),
        )
        self.scores = nn.Linear(16, classes)

    def forward(self, pictures):
        return self.scores(self.maps(pictures).amax((2, 3)))
