"""Rectangles of a scene, in 2 km pixels."""

from collections.abc import Iterator
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from stormlens.kernels.geometry import scan_angles
from stormlens.kernels.jit import Array, Real

Shape = tuple[int, int]


class Window(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def whole(cls, shape: Shape) -> "Window":
        return cls(0, shape[0], 0, shape[1])

    @property
    def shape(self) -> Shape:
        return self.bottom - self.top, self.right - self.left

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def zoomed(self, zoom: int) -> "Window":
        return Window(self.top * zoom, self.bottom * zoom, self.left * zoom, self.right * zoom)

    def overlap(self, other: "Window") -> "Window":
        return Window(
            max(self.top, other.top),
            min(self.bottom, other.bottom),
            max(self.left, other.left),
            min(self.right, other.right),
        )

    def grown(self, halo: int, scene: Shape) -> "Window":
        """With a halo on every side, as far as the scene reaches."""
        wider = Window(self.top - halo, self.bottom + halo, self.left - halo, self.right + halo)
        return wider.overlap(Window.whole(scene))

    def within(self, outer: "Window", zoom: int = 1) -> tuple[EllipsisType, slice, slice]:
        """The index of this window in an array that covers `outer`."""
        return (
            ...,
            slice((self.top - outer.top) * zoom, (self.bottom - outer.top) * zoom),
            slice((self.left - outer.left) * zoom, (self.right - outer.left) * zoom),
        )

    def cells(self, cell: Shape) -> Iterator["Window"]:
        """The whole cells that this window touches, on a grid that starts at the scene's corner."""
        height, width = cell
        for top in range(self.top - self.top % height, self.bottom, height):
            for left in range(self.left - self.left % width, self.right, width):
                yield Window(top, top + height, left, left + width)

    def count_cells(self, cell: Shape) -> int:
        down = (self.bottom - 1) // cell[0] - self.top // cell[0] + 1
        return down * ((self.right - 1) // cell[1] - self.left // cell[1] + 1)

    def angles(self, x_origin: Real, y_origin: Real, edges: bool = False) -> tuple[Array, Array]:
        """Scan angles x and y of the pixels' centres, or of their edges."""
        rows = np.arange(self.top, self.bottom + edges) - edges / 2
        columns = np.arange(self.left, self.right + edges) - edges / 2
        return scan_angles(x_origin, y_origin, rows, columns)
