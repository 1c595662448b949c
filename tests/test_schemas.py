import json

from schemas.generate import documents


def test_the_schemas_are_current():
    for path, schema in documents().items():
        assert json.loads(path.read_text()) == schema, "run python -m schemas.generate"
