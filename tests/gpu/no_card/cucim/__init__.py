"""A stand-in for the little of cuCIM that stormlens uses: scikit-image on those arrays."""
