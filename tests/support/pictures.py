"""A stand-in for drawing a report's figures, which takes seconds."""

import joblib


def sketch(figure, *arguments):
    """It differs wherever the picture would."""
    shown = [own.to_csv() if hasattr(own, "to_csv") else joblib.hash(own) for own in arguments]
    return f"data:,{joblib.hash(f'{figure} {shown}')}"
