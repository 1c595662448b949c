"""Overshooting tops: features, the model, the detectors and their verification."""
