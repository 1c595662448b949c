"""The GPU's loops around the shared scalar functions. Each module is the twin of its namesake."""
