"""A nowcaster on a radar archive: what makes it forecast its heaviest rain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
from torch import Tensor

from stormlens.archive.folders import folder_at
from stormlens.archive.saliency import SaliencyManifest
from stormlens.archive.schema import RADAR_SECTOR, time_text
from stormlens.archive.storage import PathLike, local_path
from stormlens.archive.store import Store
from stormlens.concepts.subject import discovered_network, discovered_view, view_for
from stormlens.concepts.summary import read_summary
from stormlens.kernels.jit import Array
from stormlens.nowcast.loading import read_unet
from stormlens.nowcast.network import Network
from stormlens.nowcast.runner import Runner
from stormlens.nowcast.sequences import Sequences, require_sequences
from stormlens.nowcast.skill import reaching
from stormlens.nowcast.tensors import Tensors
from stormlens.runtime.device import Device
from stormlens.runtime.engine import stop_if_unwanted
from stormlens.saliency.scenes import picture_of
from stormlens.saliency.smoothgrad import SmoothGrad
from stormlens.saliency.subject import Explained, Explainer, Item, Subject, scene_id
from stormlens.settings import Saliency

PIXELS_A_TASK = 1 << 18
DRIEST = 1e-4  # at 0, reflectivity has no gradient


def of_nowcaster(
    store: Store,
    weights: PathLike | None,
    discovery: PathLike | None,
    settings: Saliency,
    device: Device,
) -> Subject:
    if discovery:
        found = read_summary(folder := folder_at(discovery))
        network = discovered_network(folder, found, settings.network, device)
        view = discovered_view(store, settings, found)
    else:
        spec, trained = read_unet(file := str(local_path(weights or "")))
        network = Network(spec, trained.sha256(), partial(_weights_in, file), "", device)
        view = view_for(store, settings, spec)
    sequences = require_sequences(store, settings, view, network.spec)
    smoothgrad = SmoothGrad(settings.samples, settings.noise, settings.seed)
    recorded = {
        "method": "smoothgrad",
        "network_key": network.key,
        "view": view.key,
        **vars(smoothgrad),
    }
    ids = [scene_id(RADAR_SECTOR, time) for time in sequences.times]
    at_once = settings.batch_scenes or max(PIXELS_A_TASK // (view.shape[0] * view.shape[1]), 1)
    return Subject(
        SaliencyManifest(synthetic=store.manifest.synthetic, shape=view.shape, settings=recorded),
        _OfNowcaster(network, smoothgrad),
        ids,
        (item for run in sequences.split(at_once) for item in _items(run)),
        at_once,
    )


def _items(run: Sequences) -> Iterator[Item]:
    """Each names the whole run, whose frames are then decoded once."""
    for own in run.split(1):
        time = own.times[0]
        yield Item(scene_id(RADAR_SECTOR, time), (run, time), own.digest()[:32], time_text(time))


def _rain_of(items: Sequence[Item]) -> Iterator[Array]:
    for _, same in groupby((item.source for item in items), lambda source: id(source[0])):
        runs, times = zip(*same, strict=True)
        yield from (rain for _, rain in runs[0].at(np.array(times)).batches(1))


def _weights_in(file: str) -> Tensors:
    return read_unet(file)[1]


@dataclass(frozen=True)
class _OfNowcaster(Explainer):
    """A scene's class is the heaviest that is forecast anywhere, and its score is its area."""

    network: Network
    smoothgrad: SmoothGrad

    def explain(self, items: Sequence[Item]) -> Iterator[Explained | None]:
        spec, shape = self.network.spec, items[0].source[0].view.shape
        with self.network.on(shape) as tiled:
            for item, rain in zip(items, _rain_of(items), strict=True):
                stop_if_unwanted()
                if not (known := ~np.isnan(now := rain[0, -1])).any():
                    yield None
                    continue
                chances = reaching(tiled.forecast(rain)[0][known]).max(axis=0)
                label = int(np.flatnonzero(np.append(True, chances >= spec.cuts))[-1])
                of_tile = partial(self._of_tile, tiled.runner, label, item.image)
                saliency = np.where(known, tiled.joined(rain, of_tile, 1)[0, ..., 0], np.nan)
                chance = chances[label - 1] if label else 1 - chances[0]
                yield Explained(
                    saliency,
                    spec.class_names()[label],
                    chance,
                    shape,
                    partial(picture_of, "rain_rate", now),
                )

    def _of_tile(
        self, runner: Runner, label: int, name: str, rain: Tensor, known: Tensor
    ) -> Tensor:
        """Noise and gradient are of log1p(rain). Noise in mm/h would drown all light rain."""
        counted, logs = known[:, None].to(runner.device), rain.to(runner.device).log1p()

        def area(noisy: Tensor) -> Tensor:
            physical = noisy + (noisy.clamp(min=DRIEST) - noisy).detach()
            chances = runner.tracked_forecast(physical.expm1())
            return (chances[:, label : None if label else 1] * counted).sum((1, 2, 3))[:, None]

        sizes = self.smoothgrad(area, logs, [0], [name])
        return sizes.sum(dim=1, keepdim=True)
