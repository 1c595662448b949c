"""`ingest abi`: channels 2 and 13 into an archive, as the instrument's own counts."""

from typing import Any

from stormlens.archive.manifest import Manifest
from stormlens.archive.storage import PathLike
from stormlens.archive.writer import writing
from stormlens.readers.sources import Sources, as_list
from stormlens.runtime.abi_inputs import AbiInputs
from stormlens.runtime.copy import CopyLayers
from stormlens.runtime.engine import start_engine
from stormlens.runtime.update import Outcome, update
from stormlens.settings import Write, parse


def ingest_abi(sources: Sources, output: PathLike, **settings: Any) -> Outcome:
    """Add ABI L1b or CMIP files to the archive at `output`. Settings: `settings.Write`."""
    chosen, listed = parse(Write, settings), as_list(sources)
    with (
        writing(output, Manifest.for_archive()) as archive,
        start_engine(chosen, [*listed, output], has_kernels=False) as engine,
    ):
        inputs = AbiInputs(listed, chosen, engine, archive)
        return update(engine, CopyLayers(), inputs, archive, chosen)
