"""`ingest abi`: channels 2 and 13 into an archive, as the instrument's own counts."""

from typing import Any

from stormlens.archive.manifest import Manifest
from stormlens.archive.storage import PathLike
from stormlens.archive.writer import writing
from stormlens.readers.sources import Sources
from stormlens.runtime.abi_inputs import AbiInputs
from stormlens.runtime.copy import CopyLayers
from stormlens.runtime.engine import start_engine
from stormlens.runtime.update import Outcome, update
from stormlens.settings import Write, parse


def ingest_abi(sources: Sources, output: PathLike, **settings: Any) -> Outcome:
    """Add ABI L1b or CMIP files to the archive at `output`. Settings: `settings.Write`."""
    chosen = parse(Write, settings)
    with start_engine(chosen, has_kernels=False) as engine:
        inputs = AbiInputs(sources, chosen, engine)
        with writing(output, Manifest.for_archive()) as archive:
            return update(engine, CopyLayers(), inputs, archive, chosen)
