"""`seca saliency`: a model's saliency maps as a store, with all that annotators need."""

from collections.abc import Collection
from typing import Any

from stormlens.archive.describe import counted
from stormlens.archive.folders import folder_at
from stormlens.archive.holding import holding
from stormlens.archive.saliency import NO_MAP, Maps, SaliencyManifest
from stormlens.archive.storage import LOCK, SCRATCH, PathLike, Storage
from stormlens.archive.store import is_store, open_store
from stormlens.archive.writer import describe_differences
from stormlens.errors import StormlensError, UsageError
from stormlens.extras import require_captum
from stormlens.overshoot.model import Model
from stormlens.readers.sources import Sources, as_list
from stormlens.runtime.device import Device
from stormlens.runtime.engine import start_engine
from stormlens.runtime.progress import log
from stormlens.runtime.update import Outcome
from stormlens.saliency.subject import Subject
from stormlens.saliency.update import update_maps
from stormlens.settings import Saliency, parse

OF_SCENES = ("start", "end", "every", "bbox", "sector", "variables")
OF_A_CLASSIFIER = ("classes", "input_size", "mean", "std", "grey", "variables", "outputs")
OF_A_NETWORK = ("network", "weights", "discovery", "samples", "noise")


def seca_saliency(
    sources: Sources,
    output: PathLike,
    weights: PathLike | None = None,
    classes: PathLike | None = None,
    model: Model | PathLike | None = None,
    discovery: PathLike | None = None,
    **settings: Any,
) -> Outcome:
    """Map a model's saliency over images or an archive. Settings: `settings.Saliency`."""
    chosen, listed, place = parse(Saliency, settings), as_list(sources), folder_at(output)
    require_own_store(place)
    with holding(place) as storage, start_engine(chosen, listed) as engine:
        files = {"weights": weights, "classes": classes, "model": model, "discovery": discovery}
        subject = _subject(listed, files, chosen, engine.device)
        is_new, maps = storage.is_vacant(), _maps_for(storage, subject.manifest)
        try:
            outcome = update_maps(engine, maps, subject, chosen.overlays)
        finally:
            mapped = {entry.image for entry in maps.entries() if entry.checksum != NO_MAP}
            if is_new and not mapped:  # or its settings would bar the next try
                storage.delete(set(storage.names("")) - {LOCK, SCRATCH})
    for file in outcome.set_aside:
        log.warning("%s", file)
    if (lacking := len(set(subject.images) - mapped)) == len(subject.images):
        advice = " A model of tops needs daylight; see max_zenith." * bool(model)
        raise StormlensError(f"No {subject.noun} could be assessed.{advice}")
    log.info("%s", outcome)
    if subject.files and (others := len(mapped - subject.files.keys())):
        log.warning(
            "The store and its predictions also hold %s of earlier runs.", counted(others, "image")
        )
    if lacking:
        log.info(
            "%s could not be assessed, and will not be in the table.",
            counted(lacking, subject.noun),
        )
    return outcome


def require_own_store(place: Storage) -> None:
    try:
        if not place.is_vacant():
            Maps.at(place)
    except UsageError:
        raise UsageError(
            f"{place.root} exists and holds something else. Choose another output."
        ) from None


def _maps_for(storage: Storage, wanted: SaliencyManifest) -> Maps:
    if storage.is_vacant():
        return Maps(storage, wanted)
    maps = Maps.at(storage)
    stored, own = (
        {"shape": m.shape, "synthetic": m.synthetic} | m.settings for m in (maps.manifest, wanted)
    )
    if differences := describe_differences(stored, own):
        raise UsageError(f"{storage.root} was made with {differences}. Choose another output.")
    return maps


def _subject(
    sources: list[str], files: dict[str, Any], settings: Saliency, device: Device
) -> Subject:
    """Only a network's modules need PyTorch, so each is imported when it is wanted."""
    given = {name for name, file in files.items() if file} | settings.model_fields_set
    if not given & {"network", "weights", "model", "discovery"}:
        raise UsageError(
            "Give the model to explain: network, a U-Net's weights, a discovery, or model."
        )
    is_archive = any(map(is_store, sources))
    if (is_archive and sources[1:]) or (not is_archive and "network" not in given):
        raise UsageError("Give one archive; or image files, with their classifier as network.")
    if "model" in given:
        from stormlens.saliency.of_model import of_model

        _refuse(given, (*OF_A_NETWORK, *OF_A_CLASSIFIER), "a model of tops")
        return of_model(open_store(sources[0], "archive"), files["model"], settings, device)
    require_captum()
    if "discovery" in given or "network" not in given:
        from stormlens.saliency.of_nowcaster import of_nowcaster

        _refuse(given, OF_A_CLASSIFIER, "a nowcaster")
        _refuse(given, ["weights"] * ("discovery" in given), "a discovery, which has its own")
        store = open_store(sources[0], "radar")
        return of_nowcaster(store, files["weights"], files["discovery"], settings, device)
    if is_archive:
        from stormlens.saliency.of_scenes import of_scenes

        _refuse(given, ["grey"], "scenes")
        return of_scenes(
            open_store(sources[0]), files["weights"], files["classes"], settings, device
        )
    from stormlens.saliency.of_images import of_images

    _refuse(given, OF_SCENES, "image files")
    return of_images(sources, files["weights"], files["classes"], settings, device)


def _refuse(given: set[str], names: Collection[str], subject: str) -> None:
    for name in sorted(given.intersection(names)):
        raise UsageError(f"{name} does not apply to {subject}. Leave it out.")
