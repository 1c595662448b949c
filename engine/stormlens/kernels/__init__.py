"""Arrays in, arrays out. Scalar functions hold the arithmetic; kernels loop around them."""
