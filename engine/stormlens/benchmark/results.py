"""The content of bench.json, and its table."""

from typing import Literal, Self

from stormlens.archive.describe import counted
from stormlens.settings import Frozen
from stormlens.version import __version__

Kind = Literal["mesoscale", "conus", "full_disk"]
# Scans in a year, in the usual scan mode, and 2 km pixels in each. There are two mesoscale sectors.
YEAR: dict[Kind, tuple[int, int]] = {
    "mesoscale": (2 * 365 * 1440, 500 * 500),
    "conus": (365 * 288, 1500 * 2500),
    "full_disk": (365 * 144, 5424 * 5424),
}
FLOOR = "read only"


class Rate(Frozen):
    stage: str
    workers: int
    """Threads of this machine, or workers of a cluster."""
    scenes: int
    seconds: float
    scenes_per_second: float
    pixels_per_second: float
    """At 2 km."""
    hours_a_year: dict[Kind, float]
    """Projected from the pixel rate."""

    @classmethod
    def of(cls, stage: str, workers: int, scenes: int, pixels_each: int, seconds: float) -> Self:
        rate = scenes * pixels_each / seconds
        return cls(
            stage=stage,
            workers=workers,
            scenes=scenes,
            seconds=seconds,
            scenes_per_second=scenes / seconds,
            pixels_per_second=rate,
            hours_a_year={kind: scans * size / rate / 3600 for kind, (scans, size) in YEAR.items()},
        )


class Benchmark(Frozen):
    stormlens: str = __version__
    machine: str
    """Where stormlens was started."""
    device: Literal["cpu", "gpu"]
    worker_kind: Literal["thread", "worker"]
    sources: list[str]
    synthetic: bool
    """Whether the scenes were generated."""
    synthetic_model: bool
    sector: str
    shape: tuple[int, int]
    sample: int
    """Scenes in a pass. A stage makes passes until its time is up."""
    low_sun_share: float
    """Of the pixels. A model skips these, and so is faster at night."""
    stages: list[Rate]
    scaling: list[Rate]

    @property
    def title(self) -> str:
        scenes = counted(self.sample, "synthetic scene" if self.synthetic else "scene")
        workers = counted(self.stages[0].workers, self.worker_kind)
        size = f"{self.shape[0]} x {self.shape[1]}"
        return f"{scenes} of {self.sector}, {size}, on {workers} ({self.device.upper()})"

    def __str__(self) -> str:
        lines = [
            f"{self.title}; {self.machine}",
            "",
            f"{'':<54}projected time for a year of",
            f"{'stage':<28}{'scenes/s':>10}{'Mpixels/s':>11}"
            f"{'mesoscale':>12}{'CONUS':>11}{'full disk':>11}",
        ]
        for rate in self.stages:
            year = "".join(f"{_hours(hours):>11}" for hours in rate.hours_a_year.values())
            lines.append(f"{rate.stage:<28}{_speeds(rate)} {year}")
        lines += ["", f"{'scaling':<28}{'scenes/s':>10}{'Mpixels/s':>11}{'speed-up':>12}"]
        alone = {rate.stage: rate for rate in self.scaling if rate.workers == 1}
        for rate in self.scaling:
            name = f"{rate.stage}, {counted(rate.workers, self.worker_kind)}"
            gain = rate.pixels_per_second / alone[rate.stage].pixels_per_second
            lines.append(f"{name:<28}{_speeds(rate)}{gain:>11.2f}x")
        if self.low_sun_share > 0.1:
            share = f"{self.low_sun_share:.0%} of the pixels"
            lines += ["", f"{share} had too low a sun for the model, so daylight will be slower."]
        return "\n".join(lines)


def _speeds(rate: Rate) -> str:
    return f"{rate.scenes_per_second:>10,.1f}{rate.pixels_per_second / 1e6:>11,.1f}"


def _hours(hours: float) -> str:
    if hours < 1:
        return f"{hours * 60:.1f} min"
    return f"{hours:.1f} h" if hours < 72 else f"{hours / 24:,.1f} days"
