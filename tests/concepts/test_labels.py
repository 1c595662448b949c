"""Tables of labels, as people write them."""

import numpy as np
import pandas as pd
import pytest

from stormlens import UsageError
from stormlens.archive.plane import Plane
from stormlens.concepts.labels import read_labels

PLANE = Plane(shape=(100, 80), y=(0, -2), x=(0, 2), units="km")


def marks_of(folder, text, plane=PLANE):
    (folder / "labels.csv").write_text(text, encoding="utf-8")
    return read_labels(folder / "labels.csv", plane, step_minutes=10).marks


@pytest.mark.parametrize(
    ("time", "start", "end"),
    [
        ("2016-06-11", "2016-06-11 00:00", "2016-06-12 00:00"),
        ("20160611", "2016-06-11 00:00", "2016-06-12 00:00"),
        ("2016-06-11 UTC", "2016-06-11 00:00", "2016-06-12 00:00"),
        ("2016-06-11 00:00:00", "2016-06-10 23:55", "2016-06-11 00:05"),
        ("20160611T0000Z", "2016-06-10 23:55", "2016-06-11 00:05"),
        ("2016-06-11T02:00+02:00", "2016-06-10 23:55", "2016-06-11 00:05"),
        ("2016-06-11 14:00 UTC", "2016-06-11 13:55", "2016-06-11 14:05"),
    ],
)
def test_a_date_is_a_day_and_a_time_is_a_frame(tmp_path, time, start, end):
    (mark,) = marks_of(tmp_path, f"label,time\nfront,{time}")
    assert pd.to_datetime(mark[1:3], unit="ms").tolist() == [pd.Timestamp(start), pd.Timestamp(end)]


def test_degrees_with_decimal_commas_give_a_pixel(tmp_path):
    plane = Plane(shape=(100, 80), y=(47, -0.02), x=(10, 0.02), units="degrees")
    text = "Label;Time;Latitude;Longitude\r\nfront;2016-06-11;46,1;11,2\r\nfront;2016-06-12;;"
    np.testing.assert_array_equal(marks_of(tmp_path, text, plane)[:, 3:], [[45, 60], [np.nan] * 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,kind\n2024-01-03,a", "but no label"),
        ("date,label\n2024-01-03,a", "line 2: it has no time"),
        ("time,label\n03/01/2024,a", "line 2: time is '03/01/2024'"),
        ("time,label,row\n2024-01-03,a,7", "column is '', which is not a number"),
        ("time,label,row,column\n2024-01-03,a,7,80", "outside the radar grid"),
        ("time,label,row,column\n2024-01-03,a,-1,7", "outside the radar grid"),
        ("time,label,latitude,longitude\n2024-01-03,a,7,8", "has no latitudes"),
        ("time,label,Latitude (°N),Longitude (°E)\n2024-01-03,a,7,8", "not as latitude .°n"),
        ("time,label,centre_lat,centre_lon\n2024-01-03,a,7,8", "not as centre_lat"),
        ("time,label\n2024-01-03,cold, dry", "more cells than headings"),
    ],
)
def test_bad_labels_are_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        marks_of(tmp_path, text)
