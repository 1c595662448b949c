"""`nowcast train`: a small U-Net that forecasts rain classes, and must beat persistence."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from stormlens.archive.describe import counted
from stormlens.archive.disk import replace_files
from stormlens.archive.storage import PathLike, local_path
from stormlens.archive.store import Store, open_store
from stormlens.errors import StormlensError
from stormlens.nowcast import unet
from stormlens.nowcast.compute import torch_threads
from stormlens.nowcast.days import DAY_MINUTES, TEST, TRAINING, VALIDATION, Material, material_of
from stormlens.nowcast.fit import Fit, fit_unet
from stormlens.nowcast.loading import read_unet
from stormlens.nowcast.network import Network
from stormlens.nowcast.sequences import timing_of, view_of
from stormlens.nowcast.skill import Skill, measure_skill
from stormlens.nowcast.spec import MINUTE_MS, Spec
from stormlens.nowcast.tensors import Tensors
from stormlens.runtime.engine import Engine, start_engine
from stormlens.runtime.progress import log, waiting
from stormlens.settings import TrainNowcast, parse
from stormlens.version import __version__

PIXEL_KM = 4.0  # at which the U-Net's reach covers an hour's drift


@dataclass(frozen=True)
class Nowcaster:
    """What `nowcast train` wrote."""

    path: str
    spec: Spec
    skill: Skill


@dataclass(frozen=True)
class Lesson:
    """All that decides the U-Net."""

    spec: Spec
    material: Material
    steps: int
    seed: int

    def recipe(self) -> dict[str, Any]:
        return {
            "spec": self.spec.model_dump(mode="json"),
            "frames_sha256": self.material.with_targets.digest(),
            "training_steps": self.steps,
            "seed": self.seed,
        }


def nowcast_train(archive: PathLike, output: PathLike, **settings: Any) -> Nowcaster:
    """Fit the U-Net, and write it as safetensors. Settings: `settings.TrainNowcast`."""
    chosen, path = parse(TrainNowcast, settings), local_path(output)
    before = read_unet(path)[1] if path.exists() else None  # refuses to replace any other file
    lesson = plan_lesson(open_store(archive, "radar"), chosen, chosen.seed)
    if before and before.about["recipe"] == lesson.recipe():
        log.info("%s is up to date", path)
        trained = before
    else:
        with start_engine(chosen, [archive]) as engine, torch_threads(None):
            trained = train_unet(engine, lesson, chosen.workers)
        replace_files({path: trained.to_bytes()})
        log.info("U-Net written to %s", path)
    return Nowcaster(str(path), Spec(**trained.about["spec"]), Skill(**trained.about["skill"]))


def plan_lesson(store: Store, settings: TrainNowcast, seed: int) -> Lesson:
    view, timing = view_of(store, settings, settings.coarsen, PIXEL_KM), timing_of(store, settings)
    spec = Spec(
        **dict(timing),
        thresholds=settings.thresholds,
        cuts=(0.5,) * len(settings.thresholds),
        pixel_km=round(view.pixel_km, 4),
        synthetic=store.manifest.synthetic,
        layer=unet.LAYER,
        forecasts="logits",
        multiple=unet.STRIDE,
        halo=unet.REACH,
    )
    material = material_of(store, settings, view, timing, seed)
    return Lesson(spec, material, settings.training_steps, seed)


def train_unet(engine: Engine, lesson: Lesson, threads: int | None) -> Tensors:
    _, sequences, split = lesson.material
    roles = split.roles(sequences.times)
    if split.minutes == DAY_MINUTES:  # shorter periods would have little left
        touching = (split.roles(sequences.rows["time"])[sequences.members] == TEST).any(axis=1)
        roles[touching] = TEST
    training, validation = (sequences.take(roles == role) for role in (TRAINING, VALIDATION))
    job = Fit(lesson.spec, training, validation, lesson.steps, lesson.seed, threads, engine.device)
    with waiting(f"training the U-Net for {counted(lesson.steps, 'step')}"):
        weights, cuts = engine.one(fit_unet, job)
    starts = np.unique(split.starts(sequences.times[roles != TEST])).tolist()
    seen = [(start, start + split.minutes * MINUTE_MS) for start in starts]
    spec = lesson.spec.model_copy(update={"cuts": tuple(cuts), "seen": tuple(seen)})
    bare = Tensors(weights, spec.model_dump(mode="json"))
    network = Network(spec, bare.sha256(), partial(Tensors, *bare), "", engine.device)
    skill = measure_skill(engine, network, sequences, split)
    if not skill.mean_csi("network") > skill.mean_csi("persistence"):
        raise StormlensError(
            f"The U-Net does not beat persistence on held-out {split.unit}s (mean CSI "
            f"{skill.mean_csi('network'):.3f} against {skill.mean_csi('persistence'):.3f}), so it "
            "has learnt nothing worth explaining. Give it more rain, a longer lead, or more "
            "training_steps."
        )
    about = {"spec": bare.about, "skill": skill.model_dump(mode="json"), "version": __version__}
    return Tensors(weights, about | {"recipe": lesson.recipe()})
