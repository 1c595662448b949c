"""What each command returns, as the numbers of its step's record."""

from typing import Any

from stormlens.jobs import steps
from stormlens.jobs.record import StepRecord
from stormlens.jobs.step import Step
from stormlens.runtime.progress import log


def note_result(step: Step, result: Any, record: StepRecord) -> None:
    match step:
        case steps.WritingStep() | steps.SecaSaliency():
            record.counts = dict(result.pixels)
            record.scenes, record.pixels = result.written, record.counts.pop("all", 0)
            record.unchanged, record.repaired = result.unchanged, result.repaired
            record.set_aside = list(result.set_aside)
            record.still_set_aside = result.still_set_aside
        case steps.Verify() | steps.Demo():
            from stormlens.verify.scores import COUNTS

            record.scenes, record.pixels = result.counted, result.counted_pixels
            record.unchanged = len(result.tables["by_scene"]) - result.counted
            record.counts = {name: getattr(result.summary, name) for name in COUNTS}
        case steps.OfDetections():
            record.scenes, record.unchanged = result.read, result.scenes - result.read
            if isinstance(step, steps.Catalog):
                record.counts = {"tops": len(result.tops), "tracks": result.tops["track"].nunique()}
        case steps.Check():
            record.scenes, record.pixels = result.scenes, result.pixels
        case steps.Apply():
            record.scenes, record.unchanged = result.written, result.unchanged
            record.counts = {f"concept_{n}": count for n, count in result.systems.items()}
        case steps.Discover():
            record.scenes = result.summary.scenes * ("segments" in result.seconds)
            record.unchanged = result.summary.scenes - record.scenes
            record.counts = {f"concept_{c.number}": c.systems for c in result.summary.concepts}
        case steps.SecaAnalyze() | steps.SecaNowcast() | steps.SecaTops():
            record.set_aside = list(result.set_aside)
            for name, found in result.summary.questions.items():
                record.counts |= {
                    f"{name}_rows": found.rows,
                    f"{name}_significant": len(found.significant),
                }
        case steps.SecaQuery():
            for line in result.to_string().splitlines():
                log.info("%s", line)
        case (
            steps.Info()
            | steps.Bench()
            | steps.Similar()
            | steps.Survey()
            | steps.Edit()
            | steps.Compare()
        ):
            for line in str(result).splitlines():
                log.info("%s", line)
