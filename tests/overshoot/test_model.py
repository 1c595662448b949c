import json

import pytest

import stormlens


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_model_saved_again_by_an_editor_is_the_same_model(storms, tmp_path, encoding):
    text = json.dumps(json.loads(storms.model.read_text()), indent="\t", sort_keys=True)
    (tmp_path / "model.json").write_text(text, encoding, newline="\r\n")
    again = stormlens.load_model(tmp_path / "model.json")
    assert again.sha256() == stormlens.load_model(storms.model).sha256()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m["terms"][1].update(features=["vapour"]), "terms.1, 'vapour' is not one of"),
        (lambda m: m["terms"][0]["scores"].pop(), "terms.0, its cuts call for"),
        (lambda m: m["terms"][3]["scores"][2].pop(), "terms.3, its cuts call for"),
        (lambda m: m["terms"][0]["cuts"][0].reverse(), "cuts must rise"),
        (lambda m: m["terms"][0]["scores"].insert(4, float("nan")), "terms.0.scores.4, .* finite"),
        (lambda m: m["terms"][4]["scores"][1].insert(2, "x"), "terms.4.scores.1.2, .* number"),
        (lambda m: m.update(threshold=1.5), "threshold, input should be less than 1"),
        (lambda m: m.pop("intercept"), "intercept, field required"),
        (lambda m: m.update(format=3), "Upgrade stormlens"),
        (
            lambda m: m["night"]["terms"][0].update(features=["brightness"]),
            "night, .* needs the sun",
        ),
        (lambda m: m.clear(), "is not a model"),
    ],
)
def test_a_wrong_model_is_refused_with_the_place(storms, tmp_path, change, message):
    content = json.loads(storms.model.read_text())
    change(content)
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(stormlens.UsageError, match=message):
        stormlens.load_model(tmp_path / "model.json")


@pytest.mark.parametrize(
    "content", [b"", b'{"kind": ', b"\x80\x04\x95pickle", b"[" * 5000], ids=len
)
def test_what_is_not_json_is_refused(tmp_path, content):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(stormlens.UsageError, match="not JSON"):
        stormlens.load_model(tmp_path / "model.json")
