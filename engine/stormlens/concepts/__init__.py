"""Unsupervised discovery of the concepts in a forecast network (Kim et al. 2025)."""
