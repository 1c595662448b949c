"""`ot detect`: overshooting tops by a trained model, or by infrared-window texture."""

from typing import Any

from stormlens.archive.schema import PROBABILITY
from stormlens.archive.storage import PathLike
from stormlens.archive.store import Store
from stormlens.errors import DamagedStoreError
from stormlens.overshoot.derive import derive
from stormlens.overshoot.detectors import choose_method
from stormlens.overshoot.model import Model, load_model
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
    method.warn_if_untried(outcome.synthetic)
    if outcome.written:
        log.info("%s pixels detected as overshooting tops", f"{outcome.pixels['detected']:,}")
    return outcome


def stored_model(detections: Store) -> Model | None:
    """The model that a detections store was made with."""
    if PROBABILITY not in detections.schema.layers:
        return None
    copy = detections.path / MODEL_FILE
    model = load_model(copy) if copy.exists() else None
    if not model or model.sha256() != detections.manifest.settings["model_sha256"]:
        raise DamagedStoreError(f"{copy} is lost or was changed. Copy the store's model there.")
    return model
