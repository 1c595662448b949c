"""Writes the JSON Schemas in this folder from the code: python -m schemas.generate"""

import json
from pathlib import Path

from stormlens.archive.manifest import Manifest
from stormlens.archive.saliency import SaliencyManifest
from stormlens.benchmark.results import Benchmark
from stormlens.concepts.summary import Discovery
from stormlens.jobs.file import job_file_model
from stormlens.jobs.record import Record
from stormlens.overshoot.edit_file import Changes
from stormlens.overshoot.model import Model
from stormlens.seca.summary import Report
from stormlens.verify.summary import Summary

MODELS = {
    "store": Manifest,
    "model": Model,
    "edits": Changes,
    "summary": Summary,
    "job": job_file_model(),
    "record": Record,
    "bench": Benchmark,
    "concepts": Discovery,
    "saliency": SaliencyManifest,
    "seca": Report,
}
WRITTEN_ONLY = (Record,)


def documents():
    return {
        Path(__file__).with_name(f"{name}.schema.json"): model.model_json_schema(
            mode="serialization" if model in WRITTEN_ONLY else "validation"
        )
        for name, model in MODELS.items()
    }


if __name__ == "__main__":
    for path, schema in documents().items():
        path.write_text(json.dumps(schema, indent=1) + "\n")
