"""What a concept's systems are like, in a forecaster's terms."""

from typing import Any

import numpy as np
import pandas as pd

MEASURES = {
    "area_km2": "Area (km²)",
    "mean_rate": "Mean rain (mm/h)",
    "peak_rate": "Peak rain (mm/h)",
    "elongation": "Length over width",
    "speed_km_h": "Speed (km/h)",
    "east_km_h": "Eastward (km/h)",
    "north_km_h": "Northward (km/h)",
    "growth_per_h": "Growth (per hour)",
}


def profile_of(systems: pd.DataFrame) -> dict[str, Any]:
    measures = systems.assign(speed_km_h=np.hypot(systems["east_km_h"], systems["north_km_h"]))
    known = {name: measures[name].dropna() for name in MEASURES}
    return {
        "profile": {
            n: v.quantile([0.25, 0.5, 0.75]).tolist() if len(v) else None for n, v in known.items()
        },
        "by_month": np.bincount(systems["time"].dt.month - 1, minlength=12).tolist(),
        "by_hour": np.bincount(systems["time"].dt.hour, minlength=24).tolist(),
    }
