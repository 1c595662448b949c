"""The network that a discovery explains: a user's own, a trained U-Net, or one trained now."""

import uuid
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from stormlens.archive.storage import PathLike, Storage
from stormlens.archive.store import Store
from stormlens.concepts.stages import Stage, Stages, key_of
from stormlens.concepts.summary import Discovery
from stormlens.errors import UsageError
from stormlens.nowcast import loading
from stormlens.nowcast.compute import weights_of
from stormlens.nowcast.network import Network, response
from stormlens.nowcast.sequences import View, timing_of, view_of
from stormlens.nowcast.spec import Spec
from stormlens.nowcast.tensors import Tensors
from stormlens.nowcast.train import Lesson, plan_lesson, train_unet
from stormlens.runtime.device import Device
from stormlens.runtime.engine import Engine
from stormlens.settings import Discover, Interface, Select, parse

PIXELS_DIFFER_BY = 1.25  # at most, from those that a network is meant for
ROUNDING = 1e-3  # by which another machine's activations may differ
OF_ANY_NETWORK = {"layer"}
TRAINED_WITH = ("frames", "frame_step", "lead", "thresholds")


@dataclass(frozen=True)
class Subject:
    """Checked as far as can be before anything is written."""

    spec: Spec
    view: View
    weights: Tensors | None
    lesson: Lesson | None
    folder: str = ""

    @classmethod
    def of(cls, archive: Store, settings: Discover, weights: PathLike | None) -> Self:
        if settings.network:
            return cls._users(archive, settings, settings.network, weights)
        for name in sorted(
            settings.model_fields_set & Interface.model_fields.keys() - OF_ANY_NETWORK
        ):
            raise UsageError(
                f"{name} describes a network of your own. Give network, or leave it out."
            )
        if weights:
            spec, trained = loading.read_unet(weights)
            for name in settings.model_fields_set.intersection(TRAINED_WITH):
                if getattr(settings, name) not in (None, getattr(spec, name)):
                    raise UsageError(f"{weights} was trained with {name} {getattr(spec, name)}.")
            view, lesson = view_for(archive, settings, spec, settings.coarsen), None
        else:
            lesson, trained = plan_lesson(archive, settings, settings.network_seed), None
            spec, view = lesson.spec, lesson.sequences.view
        subject = cls(
            spec.model_copy(update={"layer": settings.layer or spec.layer}), view, trained, lesson
        )
        subject._try(trained or Tensors(weights_of(loading.build(spec, "")), {}))
        return subject

    @classmethod
    def _users(
        cls, archive: Store, settings: Discover, network: str, file: PathLike | None
    ) -> Self:
        factory, folder = loading.locate(network)
        view = view_of(archive, settings, settings.coarsen or 1, 0)
        spec = Spec(
            **dict(timing_of(archive, settings)),
            **{name: getattr(settings, name) for name in Interface.model_fields},
            factory=factory,
            thresholds=settings.thresholds,
            cuts=(0.5,) * len(settings.thresholds),
            pixel_km=round(view.pixel_km, 4),
        )
        weights = Tensors(weights_of(loading.build_users(factory, folder, file)), {})
        subject = cls(spec, view, weights, None, folder)
        subject._try(weights)
        return subject

    def _try(self, weights: Tensors) -> None:
        with Network(self.spec, uuid.uuid4().hex, lambda: weights, self.folder).on(
            self.view.shape
        ) as tiled:
            rain = torch.ones(1, self.spec.frames, *tiled.runner.shape)
            tiled.runner.gradients(rain, rain[:, :1])

    def stored(self, engine: Engine, stages: Stages, threads: int | None) -> tuple[Network, Stage]:
        if lesson := self.lesson:
            stage = stages.made(
                "network", lambda: train_unet(engine, lesson, threads), lesson.recipe()
            )
        else:
            weights = self.weights or Tensors({}, {})
            stage = stages.made("network", lambda: weights, weights.sha256())
        stored, spec = stage.load(), self.spec
        if not spec.factory:
            spec = Spec(**stored.about["spec"] | {"layer": spec.layer})
        return network_at(stage, stored, spec, self.folder, engine.device), stage


def network_at(stage: Stage, stored: Tensors, spec: Spec, folder: str, device: Device) -> Network:
    source = spec.factory and loading.source_sha256(spec, folder)
    key = key_of(Tensors(stored.arrays, {}).sha256(), spec, source)
    return Network(spec, key, stage.load, folder, device)


def discovered_network(
    source: Storage, found: Discovery, given: str | None, device: Device
) -> Network:
    factory, folder = loading.locate(given) if given else (None, "")
    if factory != found.network.factory:
        needed = f"network as {found.network.factory}" if found.network.factory else "no network"
        raise UsageError(f"{source.root} was made with {needed}. Give the same here.")
    stage = Stage(source, found.models.network)
    network = network_at(stage, stage.load(), found.network, folder, device)
    if network.key != found.network_key:
        now, then = np.array(response(network, found.probed_shape)), np.array(found.response)
        if now.shape != then.shape or not abs(now - then).max() <= ROUNDING * abs(then).max():
            raise UsageError(
                f"{factory} no longer gives the activations that {source.root} was made with. "
                "Restore its code, or discover its concepts again."
            )
    return replace(network, key=found.network_key)


def discovered_view(archive: Store, settings: Select, found: Discovery) -> View:
    """In the discovery's box, unless the settings have their own."""
    box = parse(Select, {"bbox": settings.bbox or found.settings.get("bbox")})
    return view_for(archive, box, found.network)


def view_for(archive: Store, settings: Select, spec: Spec, factor: int | None = None) -> View:
    view = view_of(archive, settings, factor, spec.pixel_km)
    if not 1 / PIXELS_DIFFER_BY <= view.pixel_km / spec.pixel_km <= PIXELS_DIFFER_BY:
        raise UsageError(
            f"The network is meant for pixels of {spec.pixel_km:.3g} km, and {archive.path} gives "
            f"{view.pixel_km:.3g} km. Use a network that was trained on such a grid."
        )
    return view
