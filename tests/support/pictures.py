"""A stand-in for drawing a report's figures, which takes seconds; and a page's real pictures."""

import base64
import io
import re

import joblib
import numpy as np
from PIL import Image


def pictures_in(page):
    """Each PNG, as the numbers of its colours."""
    found = re.findall(r'data:image/png;base64,([^"]+)', page)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(own)))) for own in found]


def sketch(figure, *arguments):
    """It differs wherever the picture would."""
    shown = [own.to_csv() if hasattr(own, "to_csv") else joblib.hash(own) for own in arguments]
    return f"data:,{joblib.hash(f'{figure} {shown}')}"
