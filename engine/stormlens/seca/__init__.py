"""SECA (Balayn et al. 2021): which concepts a model's decisions go with."""
