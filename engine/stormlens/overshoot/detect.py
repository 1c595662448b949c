"""`ot detect`: overshooting tops by a trained model, or by infrared-window texture."""

from contextlib import suppress
from typing import Any

from stormlens.archive.schema import PROBABILITY
from stormlens.archive.storage import PathLike
from stormlens.archive.store import Store
from stormlens.errors import DamagedStoreError, StormlensError, UsageError
from stormlens.overshoot.derive import derive
from stormlens.overshoot.method import choose_method
from stormlens.overshoot.model import LARGEST_FILE_BYTES, Model, parse_model
from stormlens.readers.sources import Sources
from stormlens.runtime.progress import log
from stormlens.runtime.update import Outcome
from stormlens.settings import Detect, parse

MODEL_FILE = "model.json"


def ot_detect(
    sources: Sources, output: PathLike, model: Model | PathLike | None = None, **settings: Any
) -> Outcome:
    """Detect tops in an archive, or in NOAA's files. Settings: `settings.Detect`."""
    chosen = parse(Detect, settings)
    method = choose_method(model, chosen)
    attachments = {MODEL_FILE: method.model.to_bytes()} if method.model else None
    outcome = derive(method.detector, sources, output, chosen, method.recorded, attachments)
    if isinstance(chosen.tropopause, str) and not outcome.written + outcome.unchanged:
        raise StormlensError(f"{chosen.tropopause} has the time of none of these scenes.")
    method.warn_if_untried(outcome.synthetic)
    if outcome.written:
        log.info("%s pixels detected as overshooting tops", f"{outcome.pixels['detected']:,}")
    return outcome


def stored_model(detections: Store) -> Model | None:
    """The model that a detections store was made with."""
    if PROBABILITY not in detections.schema.layers:
        return None
    copy = detections.storage.place(MODEL_FILE)
    with suppress(FileNotFoundError, UsageError):
        model = parse_model(detections.storage.get(MODEL_FILE, LARGEST_FILE_BYTES), copy)
        if model.sha256() == detections.manifest.settings["model_sha256"]:
            return model
    raise DamagedStoreError(f"{copy} is lost or was changed. Copy the store's model there.")
