"""Choosing a sample, and timing each stage on it."""

import logging
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import dask.system
import numpy as np

from stormlens.archive.disk import Disk
from stormlens.archive.holding import holding
from stormlens.archive.manifest import Manifest
from stormlens.archive.schema import INFRARED
from stormlens.archive.storage import SCRATCH, PathLike, local_path
from stormlens.archive.store import Store, is_store, open_store
from stormlens.benchmark.plot import plot
from stormlens.benchmark.results import FLOOR, Benchmark, Rate
from stormlens.benchmark.stages import BY_MODEL, BY_TEXTURE, Stages, spanning
from stormlens.benchmark.stand_ins import repeated_scenes, synthetic_model
from stormlens.errors import UsageError, printable, without_secrets
from stormlens.ingest.abi import ingest_abi
from stormlens.overshoot.derive import sole_archive
from stormlens.overshoot.model import Model, load_model
from stormlens.overshoot.synthetic import write_synthetic
from stormlens.overshoot.view import may_be_lit
from stormlens.readers.sources import Sources, as_list
from stormlens.runtime.abi_inputs import AbiInputs
from stormlens.runtime.engine import Engine, start_engine
from stormlens.runtime.progress import log
from stormlens.runtime.selection import chosen_scenes, describe, select_stored
from stormlens.settings import Bench, Decide, parse

RESULTS_FILE, PLOT_FILE = "bench.json", "bench.png"
SAMPLE_PIXELS_A_SECOND = 10_000_000  # for each thread
MOST_SAMPLE_PIXELS = 500_000_000  # some 8 GB as an archive
FEWEST_SCENES = 2


def bench(
    sources: Sources | None = None,
    output: PathLike = "stormlens-bench",
    model: Model | PathLike | None = None,
    **settings: Any,
) -> Benchmark:
    """Time each stage, and leave bench.json and bench.png in `output`. Settings: `settings.Bench`.

    `sources` is one archive, or NOAA's files. With none, the scenes are synthetic.
    """
    chosen, listed = parse(Bench, settings), as_list(sources) if sources else []
    used = model if isinstance(model, Model) else load_model(model) if model else synthetic_model()
    _require_replaceable(folder := local_path(output))
    with holding(Disk(str(folder))) as files, start_engine(chosen, listed) as engine:
        scratch = folder / SCRATCH / files.token  # goes with the lock, or with the next one
        log.info("preparing a sample")
        stages = _sample(listed, chosen, used, engine, scratch)
        selected, possible = stages.selected(), stages.possible()
        sector = selected.sectors[0][0].sector
        most = len(engine.threads()) if engine.address else sum(engine.threads())
        timed = partial(_rate, stages, possible, bool(engine.address), chosen.seconds)
        rates = {name: timed(name, most) for name in possible}
        detection = BY_MODEL if BY_MODEL in possible else BY_TEXTURE
        fewer = [2**power for power in range((most - 1).bit_length())]
        scaling = [
            rate
            for name in (detection, FLOOR)
            for rate in (*(timed(name, count) for count in fewer), rates[name])
        ]
        with _quietly():
            tallies = possible[detection](stages).pixels
        result = Benchmark(
            machine=f"{platform.node()}, {platform.machine()}, {dask.system.CPU_COUNT} cores",
            device=chosen.device,
            worker_kind="worker" if engine.address else "thread",
            sources=[printable(without_secrets(source)) for source in listed],
            synthetic=open_store(stages.archive).manifest.synthetic,
            synthetic_model=not model or used.synthetic,
            sector=sector.name,
            shape=sector.shape,
            sample=len(selected),
            low_sun_share=tallies["low_sun"] / tallies["all"],
            stages=list(rates.values()),
            scaling=scaling,
        )
        document = result.model_dump_json(indent=1).encode() + b"\n"
        files.put({RESULTS_FILE: document, PLOT_FILE: plot(result)})
    log.info("%s and %s are in %s", RESULTS_FILE, PLOT_FILE, folder)
    return result


def _sample(
    sources: list[str], chosen: Bench, model: Model, engine: Engine, scratch: Path
) -> Stages:
    """Consecutive scenes of one sector; of an archive, from its first in daylight."""
    pixels = min(
        SAMPLE_PIXELS_A_SECOND * chosen.seconds * sum(engine.threads()), MOST_SAMPLE_PIXELS
    )
    settings = chosen.model_dump(exclude={"seconds"}) | {"scheduler": engine.address}
    given = sole_archive(sources)
    archive, files = (given.path, []) if given else (str(scratch / "archive.zarr"), sources)

    def count(shape: tuple[int, int]) -> int:
        return max(int(pixels / shape[0] / shape[1]), FEWEST_SCENES)

    with _quietly():
        if files:
            nowhere = Store(Disk(archive), Manifest.for_archive())
            first = next(AbiInputs(files, chosen, engine, nowhere).slabs(nowhere))
            settings |= spanning(first.rows["time"][: count(first.shape)])
            ingest_abi(files, archive, **settings | {"sector": first.sector})
        elif not given:
            compute = {name: settings[name] for name in ("workers", "scheduler", "device")}
            write_synthetic(repeated_scenes(count((500, 500))), archive, **compute)
    store = open_store(archive)
    if not sources and not len(chosen_scenes(store, chosen)):
        raise UsageError(
            f"The synthetic sample has no scene{describe(chosen)}. Leave that out, or give an "
            "archive or NOAA's files."
        )
    scenes = next(iter(select_stored(store, chosen).where(lambda s: INFRARED.within(s.rows))), None)
    if scenes is None:
        raise UsageError("No scene has channel 13. Add the C13 files.")
    lit = 0 if files else int(np.argmax(may_be_lit(Decide().max_zenith, scenes)))
    settings |= spanning(scenes.rows["time"][lit : lit + count(scenes.shape)])
    return Stages(archive, files, model, scratch / "out.zarr", settings | {"sector": scenes.sector})


def _rate(
    stages: Stages,
    possible: dict[str, Callable[[Stages], Any]],
    on_cluster: bool,
    seconds: float,
    name: str,
    workers: int,
) -> Rate:
    """Whole passes, after one over a few scenes that compiles or loads the kernels."""
    log.info("timing %s with %d", name, workers)
    selected, passes, spent = stages.selected(), 0, 0.0
    with _quietly(), ExitStack() as stack:
        if on_cluster:
            from stormlens.runtime.cluster import most_workers

            stack.callback(most_workers.reset, most_workers.set(workers))
        else:
            stages = replace(stages, settings=stages.settings | {"workers": workers})
        few = spanning(selected.column("time")[: max(len(selected) // 8, 2 * workers)])
        possible[name](replace(stages, settings=stages.settings | few))
        while spent < seconds:
            stages.clear()
            started = time.perf_counter()
            possible[name](stages)
            passes, spent = passes + 1, spent + time.perf_counter() - started
        stages.clear()
    return Rate.of(name, workers, passes * len(selected), selected.pixels // len(selected), spent)


@contextmanager
def _quietly() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def _require_replaceable(folder: Path) -> None:
    results, taken = folder / RESULTS_FILE, (folder / PLOT_FILE).exists()
    foreign = b'"stormlens"' not in results.read_bytes() if results.is_file() else taken
    if foreign or folder.is_file() or is_store(folder):
        raise UsageError(f"{folder} holds something else than a benchmark. Choose another output.")
