"""A run's record as a Prometheus text file, for node_exporter's textfile collector."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from stormlens.archive.disk import replace_files
from stormlens.errors import DONE, SOME_SET_ASIDE, StoreBusyError, UsageError, printable
from stormlens.jobs.record import Record

LAST_SUCCESS = "last_success_timestamp_seconds"
ABOUT = {
    "exit_code": "Exit code of the last run.",
    "last_run_timestamp_seconds": "When the last run ended.",
    LAST_SUCCESS: "When a run last ended with exit code 0 or 3; 0 if none has.",
    "duration_seconds": "How long the last run took.",
    "step_duration_seconds": "How long the step took.",
    "step_scenes": "Scenes that the step wrote, counted or checked.",
    "step_pixels": "Pixels of those scenes, at 2 km.",
    "step_unchanged_scenes": "Scenes that were already up to date.",
    "step_set_aside_files": "Bad files among the step's sources, new or not.",
    "newest_scene_timestamp_seconds": "Time of the newest scene in the step's window.",
    "newest_label_timestamp_seconds": "Time of the newest labelled scene in the step's window.",
}


def last_success(path: Path) -> float:
    """From the file that this run will replace, which must not be someone else's."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return 0.0
    if not path.is_file() or not (text := path.read_bytes()).startswith(b"# HELP stormlens_"):
        raise UsageError(f"{path} exists and holds no stormlens metrics. Choose another file.")
    with suppress(ValueError):
        for family in text_string_to_metric_families(text.decode()):
            if family.name == f"stormlens_{LAST_SUCCESS}" and family.samples:
                return float(family.samples[0].value)
    return 0.0


def write_metrics(path: Path, record: Record, succeeded_before: float) -> None:
    if record.exit_code == StoreBusyError.exit_code:
        return  # the run that holds the store speaks for the job
    registry, gauges = CollectorRegistry(), dict[str, Gauge]()
    for name, labels, value in _samples(record, succeeded_before):
        # Prometheus keeps the label `job` for itself.
        labels = {"job_name": printable(record.name), **labels}
        if name not in gauges:
            gauges[name] = Gauge(name, ABOUT[name], labels, "stormlens", registry=registry)
        gauges[name].labels(**labels).set(value)
    replace_files({path: generate_latest(registry)})


def _samples(record: Record, succeeded: float) -> Iterator[tuple[str, dict[str, str], float]]:
    ended = record.now.timestamp() + record.seconds  # so that a replay never passes for tonight
    yield "exit_code", {}, record.exit_code or 0
    yield "last_run_timestamp_seconds", {}, ended
    yield LAST_SUCCESS, {}, max(succeeded, ended * (record.exit_code in (DONE, SOME_SET_ASIDE)))
    yield "duration_seconds", {}, record.seconds
    for number, step in enumerate(record.steps, 1):
        if step.status != "done":
            continue
        labels = {"step": str(number), "command": step.command}
        yield "step_duration_seconds", labels, step.seconds
        yield "step_scenes", labels, step.scenes
        yield "step_pixels", labels, step.pixels
        yield "step_unchanged_scenes", labels, step.unchanged
        yield "step_set_aside_files", labels, len(step.set_aside) + step.still_set_aside
        for what, times in (("scene", step.newest_scenes), ("label", step.newest_labels)):
            for sector, time in times.items():
                seconds = time.timestamp() if time else 0
                yield f"newest_{what}_timestamp_seconds", labels | {"sector": sector}, seconds
