"""Forecast networks: a user's own, or the small U-Net that stormlens trains."""
