"""A stand-in for the little of CuPy that stormlens uses, over Numba's CUDA simulator.

It is strict where a card is: arrays never pass for NumPy's, kernels take no host array, new memory
holds rubbish, and a stream's work is not done until it is waited for.
`tests/kernels/test_gpu_libraries.py` holds its names and arguments to the real CuPy's.
"""

import numpy as np

from . import cuda


class ndarray:
    __module__ = "cupy"

    def __init__(self, values, memory):
        self._values, self._memory = values, memory

    shape = property(lambda self: self._values.shape)
    dtype = property(lambda self: self._values.dtype)
    size = property(lambda self: self._values.size)
    device = property(lambda self: 0)

    def __len__(self):
        return len(self._values)

    def __getitem__(self, place):
        return ndarray(self._values[place], self._memory)

    def __array__(self, *arguments, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_function__(self, function, types, arguments, keywords):
        if function is np.ravel:
            return arguments[0].ravel()
        assert function is np.where and np.ndarray not in types
        values = [getattr(argument, "_values", argument) for argument in arguments]
        return _filled_later(lambda: np.where(*values))

    def reshape(self, *shape):
        return ndarray(self._values.reshape(*shape), self._memory)

    def view(self, dtype=None):
        return ndarray(self._values.view(dtype), self._memory)

    def ravel(self):
        if self._values.flags.c_contiguous:
            return self.reshape(-1)
        return _filled_later(self._values.ravel)

    def get(self, out=None, blocking=True):
        out = np.empty(self.shape, self.dtype) if out is None else out
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        values, stream = self._values, cuda.get_current_stream()
        stream._queue.append(lambda: np.copyto(out, values))
        if blocking:
            stream.synchronize()
        return out

    def tolist(self):
        return self.get().tolist()


def empty(shape, dtype=float):
    values = np.empty(shape, dtype)
    values.reshape(-1).view(np.uint8)[:] = 0x7B
    return ndarray(values, cuda._allocate(values.nbytes))


def zeros(shape, dtype=float):
    return _filled_later(lambda: np.zeros(shape, dtype))


def asarray(a, order=None):
    assert isinstance(a, np.ndarray)
    return _filled_later(lambda: a)


def _filled_later(compute):
    like = compute()
    result = empty(like.shape, like.dtype)
    values = result._values
    cuda.get_current_stream()._queue.append(lambda: np.copyto(values, compute()))
    return result
