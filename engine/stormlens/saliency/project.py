"""What a saliency store holds for people: its predictions, and a Label Studio project."""

import json
from collections.abc import Sequence
from urllib.parse import quote

from stormlens.archive.saliency import NO_MAP, Entry, overlay_key
from stormlens.readers.boxes.label_studio import ATTRIBUTES, ELEMENT, ID, LOCAL_FILES, PICTURE
from stormlens.readers.user_tables import csv_bytes

PREDICTIONS, PROJECT = "predictions.csv", "label-studio"
CONFIG = f"""<View>
  <Header value="Draw a box on each bright, outlined area. Then say what is in it."/>
  <Image name="picture" value="${PICTURE}" zoom="true" zoomControl="true" width="100%" maxWidth="900px"/>
  <Rectangle name="box" toName="picture" canRotate="false"/>
  <View visibleWhen="region-selected">
    <Header value="The one thing in this box" size="5"/>
    <TextArea name="{ELEMENT}" toName="picture" perRegion="true" required="true" maxSubmissions="1" editable="true" rows="1"/>
    <Header value="Its colour, shape or texture, with commas between" size="5"/>
    <TextArea name="{ATTRIBUTES}" toName="picture" perRegion="true" editable="true" rows="1"/>
  </View>
</View>
"""  # noqa: E501


def project_files(entries: Sequence[Entry]) -> dict[str, bytes]:
    """Tasks do not tell the predicted class, and their order does not either."""
    mapped = sorted(entry for entry in entries if entry.checksum != NO_MAP)
    headings = ["image", "predicted_label", "probability", *["time"] * any(e.time for e in mapped)]
    rows = [[getattr(entry, name) for name in headings] for entry in mapped]
    tasks = [
        {"data": {PICTURE: LOCAL_FILES + quote(overlay_key(entry.image)), ID: entry.image}}
        for entry in sorted(mapped, key=lambda entry: entry.checksum)
        if entry.has_overlay
    ]
    return {
        PREDICTIONS: csv_bytes(headings, rows),
        f"{PROJECT}/config.xml": CONFIG.encode(),
        f"{PROJECT}/tasks.json": json.dumps(tasks, indent=1).encode(),
    }
