import csv
import json
from xml.sax.saxutils import quoteattr

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stormlens
from stormlens import UsageError
from stormlens.readers.boxes import read_boxes
from stormlens.readers.boxes.marks import EDGES
from stormlens.seca.expression import evaluate
from stormlens.seca.ids import find_ids
from stormlens.seca.logic import truth_of
from tests.support import concept_tables
from tests.support.stores import snapshot

BOXES = """image,left,top,width,height,element,attributes
a.jpg,10,20,30,40,claw,"red, spots"
a.jpg,100,50,100,50,plate,
b.jpg,0,0,20,10,claw,red
c.jpg,50,25,10,5,fin,grey
"""
PREDICTIONS = "image,predicted_label\na.jpg,lobster\nb.jpg,lobster\nc.jpg,shark\nd.jpg,shark\n"
ROWS = list(csv.reader(BOXES.splitlines()))[1:]
WIDTH, HEIGHT = 200, 100


@pytest.fixture
def analyze(tmp_path):
    def run(boxes=BOXES, predictions=PREDICTIONS, name="boxes.csv", synonyms=None, **settings):
        for file, text in ((name, boxes), ("predictions.csv", predictions), ("synonyms", synonyms)):
            (tmp_path / file).write_text(text or "")
        places = (tmp_path / own for own in (name, "predictions.csv", "out"))
        listed = synonyms and tmp_path / "synonyms"
        return stormlens.seca_analyze(*places, synonyms=listed, permutations=19, **settings)

    return run


def present(result):
    table = pd.read_csv(result.page.parent / "binary.csv", index_col=0).iloc[:, 1:]
    return {image: set(row.index[row == 1]) for image, row in table.iterrows()}


@pytest.fixture(scope="module")
def published(real, tmp_path_factory):
    boxes, predictions, synonyms = (
        real / f"seca/{n}.csv" for n in ("boxes", "predictions", "synonyms")
    )

    def run(**settings):
        output = tmp_path_factory.mktemp("seca")
        return stormlens.seca_analyze(boxes, predictions, output, synonyms=synonyms, **settings)

    return run


def test_the_real_boxes_give_the_published_table_and_tests(real, published):
    def in_order(name):
        return " AND ".join(sorted(name.split(" AND ")))

    result = published(method="paper")
    wanted = (
        pd.read_csv(real / "seca/pair_table.csv", index_col=0).iloc[:, 2:].rename(columns=in_order)
    )
    table = pd.read_csv(result.page.parent / "binary.csv", index_col=0)
    assert result.summary.questions["classes"].columns["and"] == 929
    assert table.loc[wanted.index, wanted.columns].equals(wanted)
    tests = pd.read_csv(real / "seca/published_pair_tests.csv", index_col=0).rename(in_order)
    found = result.tables["concepts"].loc[tests.index]
    assert found["p_value"].round(3).tolist() == tests["p_3dp"].tolist()
    assert found["cramers_v"].round(2).tolist() == tests["cramers_v_2dp"].tolist()


def test_the_default_finds_the_claw_and_the_mouth(published, command):
    result = published()
    found, folder = result.tables["concepts"], result.page.parent
    for concept, name in (
        ("lobster_claw", "American_lobster"),
        ("shark_mouth", "great_white_shark"),
    ):
        assert found.loc[concept, ["significant", "class", "direction"]].tolist() == [
            True,
            name,
            "more",
        ]
    table = pd.read_csv(folder / "binary.csv", index_col=0)
    singles = table[found.index[found["kind"] != "and"]]
    wanted = concept_tables.mlxtend_rules(singles, table["predicted_label"].str.upper())
    rules = result.tables["rules"].assign(**{"class": lambda own: own["class"].str.upper()})
    assert concept_tables.as_mlxtend(rules) == {k: pytest.approx(v) for k, v in wanted.items()}
    tree = result.summary.questions["classes"].tree
    assert tree.fidelity > 0.75 > 0.35 > tree.baseline and sum(n.rows for n in tree.leaves) == 801
    suggested = {own.term: own.canonical for own in result.summary.inputs.suggestions}
    assert suggested["lobter_claw"] == "lobster_claw" and "lobter_claw" in found.index

    rows = table["face"] & ~(table["shirt"] | table["plate"]) & 1
    asked = stormlens.seca_query(
        folder, "Face and not (tshirt OR plate)", folder / "asked.csv"
    ).iloc[0]
    wanted = stormlens.typicality(rows, table["predicted_label"]).iloc[0]
    assert asked.to_dict() == wanted[asked.index].to_dict()
    code, text = command("seca", "query", folder, "fase AND __import__('os')")
    assert code == 2 and "no concept 'fase'. Did you mean face?" in text
    assert command("seca", "query", folder, "face", "-o", folder / "rules.csv")[0] == 2


def test_every_kind_of_column_and_an_image_with_no_box(analyze):
    found = present(analyze(negations=True))
    assert found["a.jpg"] == {"claw", "plate", "red", "spots", "claw:red", "claw:spots"} | {
        "claw AND plate",
        "NOT fin",
    }
    assert "claw AND NOT plate" in found["b.jpg"]
    assert found["d.jpg"] == {"NOT claw", "NOT plate", "NOT fin"}
    assert "red AND spots" in present(analyze(ands="all"))["a.jpg"]
    result = analyze(annotated_only=True)
    assert "d.jpg" not in present(result) and result.summary.inputs.not_looked_at == 1


def label_studio():
    tasks = {}
    for n, (image, left, top, width, height, element, attributes) in enumerate(ROWS):
        sides = {"x": int(left) / 2, "y": int(top), "width": int(width) / 2, "height": int(height)}
        region = {"id": f"r{n}", "original_width": WIDTH, "original_height": HEIGHT}
        answers = [("box", "rectangle", {}), ("attributes", "textarea", {"text": [attributes]})]
        answers += [("element", "textarea", {"text": [element]})]
        tasks.setdefault(image, []).extend(
            region | {"from_name": name, "type": kind, "value": sides | own}
            for name, kind, own in answers
        )
    skipped = {"completed_by": 2, "was_cancelled": True, "result": []}
    return json.dumps(
        [
            {
                "data": {"image": f"/data/upload/3/0a1b2c3d-{image}"},
                "annotations": [{"completed_by": 1, "result": result}, skipped],
            }
            for image, result in tasks.items()
        ]
    )


def cvat():
    shapes = (
        f'<image id="{n}" name="photos/{image}" width="{WIDTH}" height="{HEIGHT}">'
        f'<box label={quoteattr(element)} xtl="{x}" ytl="{y}" xbr="{int(x) + int(w)}" '
        f'ybr="{int(y) + int(h)}"><attribute name="colour">{attributes}</attribute>'
        '<attribute name="blurred">false</attribute></box></image>'
        for n, (image, x, y, w, h, element, attributes) in enumerate(ROWS)
    )
    return f'<?xml version="1.0" encoding="utf-8"?><annotations>{"".join(shapes)}</annotations>'


def coco():
    images, elements = (sorted({row[n] for row in ROWS}) for n in (0, 5))
    frame = {"width": WIDTH, "height": HEIGHT}
    boxes = [
        {
            "image_id": images.index(row[0]),
            "category_id": elements.index(row[5]),
            "bbox": list(map(int, row[1:5])),
            "attributes": {"occluded": True} | dict.fromkeys(row[6].split(", "), True),
        }
        for row in ROWS
    ]
    return json.dumps(
        {
            "images": [{"id": n, "file_name": name, **frame} for n, name in enumerate(images)],
            "categories": [{"id": n, "name": name} for n, name in enumerate(elements)],
            "annotations": boxes,
        }
    )


@pytest.mark.parametrize(
    ("name", "write"), [("l.json", label_studio), ("c.xml", cvat), ("c.json", coco)]
)
def test_each_format_gives_the_same_boxes(analyze, tmp_path, name, write):
    assert present(analyze()) == present(analyze(write(), name=name))
    own, wanted = (read_boxes(tmp_path / file)[EDGES].dropna() for file in (name, "boxes.csv"))
    np.testing.assert_allclose(own, wanted)
    with pytest.raises(UsageError, match=f"{name} is not whole"):
        analyze(write()[:-9], name=name)


def test_turned_boxes_follow_each_tools_pivot(tmp_path):
    (tmp_path / "c.xml").write_text(cvat().replace('xtl="10"', 'rotation="90" xtl="10"'))
    (tmp_path / "l.json").write_text(label_studio().replace('"x": 5.0', '"rotation": 90, "x": 5.0'))
    for name, wanted in (("c.xml", [5, 25, 45, 55]), ("l.json", [-30, 20, 10, 50])):
        assert read_boxes(tmp_path / name)[EDGES].dropna().iloc[0].tolist() == pytest.approx(wanted)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(";10;", ";10,0;"),
        lambda text: text.replace(",", "\t").replace("\t ", ", "),
        lambda text: (
            "\n" + text.replace("\n", " ,,\n,,\n\n").replace('" ,', '",').replace(",", ", ")
        ),
        lambda text: text.replace("plate", "\uff50late."),
        lambda text: text.replace("red, spots", "['red', 'spots']"),
        lambda text: text.title().replace("Predicted_", "Predicted "),
        lambda text: text.replace("image", "file_name") + text.splitlines()[-1],
    ],
)
def test_tables_as_people_save_them(analyze, change):
    wanted = list(present(analyze()).values())
    assert list(present(analyze(change(BOXES))).values()) == wanted
    assert list(present(analyze(predictions=change(PREDICTIONS))).values()) == wanted


def test_dataframes_and_parquet(analyze, tmp_path):
    wanted = present(analyze())
    boxes = pd.read_csv(tmp_path / "boxes.csv")
    pd.read_csv(tmp_path / "predictions.csv", index_col=0).to_parquet(tmp_path / "p.parquet")
    boxes["attributes"] = boxes["attributes"].str.split(",")
    assert (
        present(stormlens.seca_analyze(boxes, tmp_path / "p.parquet", tmp_path / "out")) == wanted
    )


def test_votes_are_of_those_who_saw_the_image(analyze, tmp_path):
    boxes = "image,annotator,element\na.jpg,1,claw\na.jpg,1,eye\na.jpg,1,eye\na.jpg,2,Pincer\n"
    boxes += "a.jpg,3,\nb.jpg,3,claw\nc.jpg,1,fin\nc.jpg,2,\n"
    synonyms = "term,canonical\npincer,nipper\nNipper,claw"
    found = present(analyze(boxes, synonyms=synonyms))
    assert found == {"a.jpg": {"claw"}, "b.jpg": {"claw"}, "c.jpg": {"fin"}, "d.jpg": set()}
    result = analyze(boxes + "b.jpg,,\n", agreement=1)
    assert (present(result)["b.jpg"], present(result)["c.jpg"]) == ({"claw"}, set())
    assert (result.summary.inputs.outvoted, result.summary.inputs.marked) == (4, 5)
    (people := tmp_path / "people").mkdir()
    for n, text in enumerate(
        (cvat(), cvat().replace("claw", "leg"), cvat().replace("fin", "tail"))
    ):
        (people / f"{n}.xml").write_text(text)
    voted = present(
        stormlens.seca_analyze(people, tmp_path / "predictions.csv", tmp_path / "voted")
    )
    assert voted == present(analyze())


def test_unusable_boxes_and_ids_are_named(analyze, tmp_path, command):
    wanted = present(analyze())
    faulty = (
        "d.jpg,5,5,0,9,flat,\nd.jpg,200,5,9,9,far,\nz.jpg,1,1,9,9,claw,\nb.jpg,-9,0,20,9,claw,\n"
    )
    assert present(result := analyze(BOXES + faulty, image_size=(HEIGHT, WIDTH))) == wanted
    assert result.summary.inputs.unmatched == ["z.jpg"]
    assert result.tables["problems"]["set_aside"].tolist() == [True, True, True, False]
    flags = "--predictions", tmp_path / "predictions.csv", "--image-size", "100,200"
    code, text = command("seca", "analyze", tmp_path / "boxes.csv", *flags, "-o", tmp_path / "out")
    assert code == 3 and "line 6: the box 'flat' of d.jpg has no size" in text and "z.jpg" in text
    assert "line 7: the box 'far' of d.jpg lies outside" in text and "line 9" in text


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"boxes": BOXES.replace("20,30", "20,wide")}, "line 2: width is 'wide'"),
        ({"boxes": BOXES.replace("20,30", '20,"1,300"')}, "line 2: .* thousands or decimals"),
        ({"boxes": BOXES.replace("20,30", '"20,5",1.300')}, "line 2: .* thousands or decimals"),
        ({"boxes": BOXES.replace("20,30", "20,")}, "line 2: the box lacks a number"),
        ({"boxes": BOXES.replace("element", "thing")}, "but no element"),
        ({"boxes": BOXES.replace('"', "")}, "line 2: it has more cells"),
        ({"boxes": BOXES.replace(".jpg", "x")}, "No image of the boxes"),
        ({"boxes": BOXES.splitlines()[0]}, "no annotation"),
        ({"boxes": "[{}]", "name": "b.json"}, "JSON-MIN"),
        ({"boxes": '<!DOCTYPE a [<!ENTITY b "c">]><a/>', "name": "b.xml"}, "entities"),
        ({"predictions": PREDICTIONS + "a.jpg,shark"}, "line 6: a.jpg has another prediction"),
        ({"predictions": PREDICTIONS + "e.jpg,Shark"}, "line 6: .* differ only in letter case"),
        ({"predictions": PREDICTIONS + "e.jpg,"}, "line 6: predicted_label is empty"),
        ({"synonyms": "term,canonical\na,b\nb,a"}, "circle"),
        ({"synonyms": "term,canonical\na,b\nA,c"}, "line 3: a stands for b"),
        ({"block": "storm"}, "but no storm"),
        ({"representation": "numerical"}, "needs saliency"),
        (
            {"boxes": "image,element\n" + "".join(f"a.jpg,e{n}\n" for n in range(999))},
            "20,000. Raise max_columns",
        ),
    ],
)
def test_mistakes_are_named_and_the_last_report_stays(analyze, tmp_path, given, message):
    analyze()
    before = snapshot(tmp_path / "out")
    with pytest.raises(UsageError, match=message):
        analyze(**given)
    assert snapshot(tmp_path / "out") == before


def test_times_make_blocks_of_days(analyze):
    times = [
        "time",
        "2024-05-01T13:00",
        "2024-05-02T11:00Z",
        "2024-05-02T08:00-05:00",
        "2024-05-04",
    ]
    timed = "\n".join(map(",".join, zip(PREDICTIONS.splitlines(), times, strict=True)))
    assert analyze(predictions=timed).summary.questions["classes"].blocks == 3
    assert (
        analyze(predictions=timed.replace("time", "Date")).summary.questions["classes"].blocks == 3
    )
    assert analyze(predictions=timed, block="none").summary.questions["classes"].blocks is None


@pytest.mark.parametrize("hours", [("13:00", "15:00"), ("00:00:00", "02:00:00")])
def test_dates_on_the_hour_are_not_a_block_each(analyze, hours):
    dates = ["date", *(f"2024-05-0{day} {hour}" for day in (1, 2) for hour in hours)]
    dated = "\n".join(map(",".join, zip(PREDICTIONS.splitlines(), dates, strict=True)))
    assert analyze(predictions=dated).summary.questions["classes"].blocks == 2


def test_an_expression_that_the_shell_split_is_named(tmp_path):
    with pytest.raises(UsageError, match="in quotes"):
        stormlens.seca_query(tmp_path, ["face", "AND", "plate"])


def test_concepts_that_always_come_together_only_shorten_the_rules(analyze):
    boxes = BOXES + f'a.jpg,1,1,5,5,sky,"{",".join("abcdefghij")}"'
    assert analyze(boxes).summary.questions["classes"].rule_length == 4
    with pytest.raises(UsageError, match="Raise max_rules"):
        analyze(boxes, max_rules=50)


def test_what_could_be_misread_or_lost_is_refused(analyze, tmp_path):
    folder = analyze(BOXES.replace("grey", "red and spots")).page.parent
    with pytest.raises(UsageError, match="red and spots is one concept"):
        stormlens.seca_query(folder, "fin OR Red AND spots")
    assert stormlens.seca_query(folder, ['"red and spots"', "(red) and spots"])[
        "class"
    ].tolist() == ["shark", "lobster"]
    inputs = tmp_path / "boxes.csv", tmp_path / "predictions.csv", folder
    with pytest.raises(UsageError, match="would replace"):
        stormlens.seca_analyze(*inputs, synonyms=folder / "suggested_synonyms.csv")


def test_a_job_is_checked_before_it_starts(analyze, tmp_path):
    analyze()
    job = '''[[steps]]
    command = "seca analyze"
    boxes = "boxes.csv"
    predictions = "predictions.csv"
    output = "new"
    [[steps]]
    command = "seca query"
    report = "new"
    output = "asked.csv"
    expressions = "claw OR"'''
    (tmp_path / "job.toml").write_text(job)
    with pytest.raises(UsageError, match=r"step 2 .* needs a concept"):
        stormlens.run(tmp_path / "job.toml")
    assert not (tmp_path / "new").exists()
    (tmp_path / "job.toml").write_text(job.replace("OR", "OR fin"))
    stormlens.run(tmp_path / "job.toml")
    assert pd.read_csv(tmp_path / "asked.csv")["present"].tolist() == [3]


def test_names_stay_text(analyze, tmp_path):
    boxes = "image,element\n" + "".join(f"@{n},=<b>{n % 2}</b>\n" for n in range(40))
    predictions = "image,predicted\n" + "".join(f"@{n},+<i>{n % 2}</i>\n" for n in range(40))
    page = analyze(boxes, predictions).page.read_text()
    assert "=&lt;b&gt;1" in page and "<b>1</b>" not in page and "<i>" not in page
    for file in (tmp_path / "out").glob("*.csv"):
        cells = [
            cell for row in csv.reader(file.read_text("utf-8-sig").splitlines()) for cell in row
        ]
        assert not [cell for cell in cells if cell[:1] in ("=", "+", "@")]


def test_ids_match_only_where_there_is_no_doubt():
    known = ["cat/1.jpg", "dog/1.jpg", "dog/2.png", "3.png", "X.jpg", "x.jpg", "4"]
    wanted = {"1.jpg": -1, "data\\dog\\1.jpg": 1, "2.png": 2, "cat/2.png": -1, "3.jpg": -1, "3": 3}
    wanted |= {"overlays/dog/2.png.jpg": 2, "x.jpg": 5, "X.JPG": -1, "4.jpg": 6, "CAT/1.JPG": 0}
    wanted["images/0a1b2c3d-3.png.jpg"] = 3
    assert dict(zip(wanted, find_ids(list(wanted), known).tolist(), strict=True)) == wanted


EXPRESSIONS = st.recursive(
    st.sampled_from("abc"),
    lambda own: (
        st.builds("NOT {}".format, own)
        | st.builds("({})".format, own)
        | st.builds("{} {} {}".format, own, st.sampled_from(["AND", "or"]), own)
    ),
)
CASES = dict(zip("abc", np.indices((2, 2, 2)).reshape(3, -1) > 0, strict=True))


def look_up(name):
    return truth_of(CASES[name[0]], np.full(8, ord(name[0]) - 96.0))


@given(EXPRESSIONS)
def test_expressions_mean_what_they_do_in_python(text):
    wanted = [eval(text.lower(), {name: own[n] for name, own in CASES.items()}) for n in range(8)]
    assert evaluate(text, look_up).present.tolist() == wanted


def test_expressions_of_saliency():
    assert (
        evaluate('a long name AND "b (or) not"', look_up).values().tolist() == [0] * 6 + [1.5] * 2
    )
    assert evaluate("(a OR b) AND NOT c", look_up).values().tolist() == [0, 0, 2, 0, 1, 0, 2, 0]


@pytest.mark.parametrize(
    "text", ["", "a AND", "(a", "a)", "a NOT b", "OR a", "(" * 500, "a" * 10001]
)
def test_broken_expressions(text):
    with pytest.raises(UsageError, match=r"needs|may"):
        evaluate(text, look_up)
