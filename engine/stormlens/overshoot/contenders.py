"""What `ot compare` is given: stored detections, models and the infrared-window method."""

from pathlib import PurePath
from typing import Any, NamedTuple

from stormlens.archive.storage import PathLike
from stormlens.archive.store import Store, is_store, open_store
from stormlens.errors import UsageError
from stormlens.overshoot.count import CountScenes
from stormlens.overshoot.detect import stored_model
from stormlens.overshoot.method import OF_THE_DETECTOR, as_text, by_model, by_texture
from stormlens.overshoot.model import Model, load_model
from stormlens.runtime.progress import log
from stormlens.settings import INFRARED_WINDOW, Compare

MOST_CONTENDERS = 12


class Contender(NamedTuple):
    name: str
    store: Store
    """Its detections, or the archive that it runs on."""
    job: CountScenes
    model: Model | None
    recorded: dict[str, Any]


def named_contenders(sources: list[str], has_paper: bool) -> dict[str, str]:
    if not 2 - has_paper <= len(set(sources)) == len(sources) <= MOST_CONTENDERS:
        raise UsageError(f"Give 2 to {MOST_CONTENDERS} contenders, each once.")
    short = {PurePath(source).name: source for source in sources}
    return short if len(short) == len(sources) else {source: source for source in sources}


def warn_of_idle_settings(entered: list[Contender], settings: Compare) -> None:
    for name in sorted(settings.model_fields_set & OF_THE_DETECTOR):
        suited = [own for own in entered if bool(own.model) != name.startswith("tropopause")]
        finished = ", ".join(own.name for own in suited if not own.job.detector)
        if finished or not suited:
            reason = f"the finished detections of {finished}" if finished else "these contenders"
            log.warning("%s has no effect on %s.", name, reason)


def enter(name: str, source: PathLike, labels: PathLike | None, settings: Compare) -> Contender:
    name = as_text(name)
    if source != INFRARED_WINDOW and is_store(source):
        store = open_store(source, "detections")
        return Contender(
            name, store, CountScenes(settings), stored_model(store), store.manifest.settings
        )
    method = (
        by_texture(settings)
        if source == INFRARED_WINDOW
        else by_model(load_model(source), settings)
    )
    if labels is None:
        raise UsageError(f"{name} needs scenes to run on. Name a labelled archive with --labels.")
    store = open_store(labels, "archive")
    method.warn_if_untried(store.manifest.synthetic)
    return Contender(
        name, store, CountScenes(settings, method.detector), method.model, method.recorded
    )
