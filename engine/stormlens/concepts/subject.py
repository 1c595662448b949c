"""The network that a discovery explains: a user's own, a trained U-Net, or one trained now."""

import uuid
from dataclasses import dataclass, replace
from functools import partial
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
from stormlens.nowcast.days import Material, material_of
from stormlens.nowcast.network import Network, response
from stormlens.nowcast.sequences import View, timing_of, view_of
from stormlens.nowcast.skill import Skill, measure_skill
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
    material: Material
    weights: Tensors | Lesson
    """Or what they are yet to be learnt from."""
    folder: str = ""

    @classmethod
    def of(cls, archive: Store, settings: Discover, weights: PathLike | None) -> Self:
        if settings.network:
            subject = cls._users(archive, settings, settings.network, weights)
        else:
            subject = cls._unet(archive, settings, weights)
        subject._try()
        return subject

    @classmethod
    def _unet(cls, archive: Store, settings: Discover, file: PathLike | None) -> Self:
        given = settings.model_fields_set
        if foreign := given & (Interface.model_fields.keys() - OF_ANY_NETWORK):
            raise UsageError(
                f"{min(foreign)} describes a network of your own. Give network, or leave it out."
            )
        weights: Tensors | Lesson
        if file:
            spec, weights = loading.read_unet(file)
            for name in sorted(given.intersection(TRAINED_WITH)):
                if getattr(settings, name) not in (None, trained := getattr(spec, name)):
                    raise UsageError(f"{file} was trained with {name} {trained}. Leave {name} out.")
            view = view_for(archive, settings, spec, settings.coarsen)
            material = material_of(archive, settings, view, spec, settings.network_seed)
        else:
            weights = plan_lesson(archive, settings, settings.network_seed)
            spec, material = weights.spec, weights.material
        spec = spec.model_copy(update={"layer": settings.layer or spec.layer})
        return cls(spec, material, weights)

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
        material = material_of(archive, settings, view, spec, settings.network_seed)
        return cls(spec, material, weights, folder)

    def _try(self) -> None:
        def load() -> Tensors:
            if isinstance(self.weights, Lesson):
                return Tensors(weights_of(loading.build(self.spec, "")), {})
            return self.weights

        network = Network(self.spec, uuid.uuid4().hex, load, self.folder)
        with network.on(self.material.inputs.view.shape) as tiled:
            rain = torch.ones(1, self.spec.frames, *tiled.runner.shape)
            tiled.runner.gradients(rain, rain[:, :1])

    def stored(self, engine: Engine, stages: Stages, threads: int | None) -> tuple[Network, Stage]:
        weights = self.weights
        if isinstance(weights, Lesson):
            train = partial(train_unet, engine, weights, threads)
            stage = stages.made("network", train, weights.recipe())
        else:
            stage = stages.made("network", lambda: weights, weights.sha256())
        stored, spec = stage.load(), self.spec
        if not spec.factory:
            spec = Spec(**stored.about["spec"] | {"layer": spec.layer})
        return network_at(stage, stored, spec, self.folder, engine.device), stage

    def skill(self, engine: Engine, stages: Stages, network: Network, weights: Stage) -> Skill:
        _, sequences, split = self.material

        def measure() -> Tensors:
            if isinstance(self.weights, Lesson) and self.weights.spec.layer == network.spec.layer:
                return Tensors({}, weights.load().about["skill"])  # its training has measured it
            return Tensors({}, measure_skill(engine, network, sequences, split).model_dump())

        stage = stages.made("skill", measure, network.key, sequences.digest(), split)
        return Skill(**stage.load().about)


def network_at(stage: Stage, stored: Tensors, spec: Spec, folder: str, device: Device) -> Network:
    source = spec.factory and loading.source_sha256(spec, folder)
    key = key_of(Tensors(stored.arrays, {}).sha256(), spec, source)
    return Network(spec, key, stage.load, folder, device)


def discovered_network(
    source: Storage, found: Discovery, given: str | None, device: Device
) -> Network:
    factory, folder = loading.locate(given) if given else (None, "")
    if factory != found.network.factory:
        if not (needed := found.network.factory):
            raise UsageError(f"{source.root} was made with stormlens's U-Net. Leave network out.")
        raise UsageError(
            f"{source.root} was made with network as {needed}. Give the same here, or its file "
            f"as FILE.py:{needed.partition(':')[2]}."
        )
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
