"""A stand-in for the little of CuPy that stormlens uses, over Numba's CUDA simulator.

It is strict where a card is: arrays never pass for NumPy's, kernels take no host array, new memory
holds rubbish, and a stream's work is not done until it is waited for.
`tests/kernels/test_gpu_libraries.py` holds its names and arguments to the real CuPy's.
An argument that has another position there is taken only by its name.
"""

import numpy as np

from . import cuda

# NumPy's functions that may be called on these arrays.
_FUNCTIONS = {
    "argsort",
    "broadcast_to",
    "empty_like",
    "hstack",
    "ravel",
    "stack",
    "unique",
    "where",
    "zeros_like",
}


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    __module__ = "cupy"

    def __init__(self, values, memory):
        self._values, self._memory = values, memory

    shape = property(lambda self: self._values.shape)
    dtype = property(lambda self: self._values.dtype)
    ndim = property(lambda self: self._values.ndim)
    size = property(lambda self: self._values.size)
    T = property(lambda self: ndarray(self._values.T, self._memory))
    device = property(lambda self: 0)

    def __len__(self):
        return len(self._values)

    def __getitem__(self, place):
        return ndarray(self._values[place], self._memory)

    def __setitem__(self, place, values):
        _at_once(np.ndarray.__setitem__, self, place, values)

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())

    def __array_ufunc__(self, ufunc, method, *arguments, **keywords):
        result = _at_once(getattr(ufunc, method), *arguments, **keywords)
        return keywords["out"][0] if "out" in keywords else result

    def astype(self, dtype, order="K", *, copy=True):
        return _at_once(np.ndarray.astype, self, dtype, order, copy=copy)

    def any(self):
        return _at_once(np.any, self)

    def min(self, axis=None, *, keepdims=False):
        return _at_once(np.min, self, axis, keepdims=keepdims)

    def max(self):
        return _at_once(np.max, self)

    def sum(self, axis=None, *, keepdims=False):
        return _at_once(np.sum, self, axis, keepdims=keepdims)

    def mean(self, axis=None):
        return _at_once(np.mean, self, axis)

    def __array__(self, *arguments, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_function__(self, function, types, arguments, keywords):
        if function is np.ravel:
            return arguments[0].ravel()
        assert function.__name__ in _FUNCTIONS and np.ndarray not in types
        assert "subok" not in keywords
        if function is not np.where:
            return _at_once(function, *arguments, **keywords)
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

    def get(self, *, out=None, blocking=True):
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


def full(shape, fill_value, dtype=None):
    return _filled_later(lambda: np.full(shape, fill_value, dtype))


def arange(start, stop=None, step=1, dtype=None):
    return _filled_later(lambda: np.arange(start, stop, step, dtype))


def asarray(a, *, order=None):
    assert isinstance(a, np.ndarray)
    return _filled_later(lambda: a)


def _filled_later(compute):
    like = compute()
    result = empty(like.shape, like.dtype)
    values = result._values
    cuda.get_current_stream()._queue.append(lambda: np.copyto(values, compute()))
    return result


def _at_once(function, *arguments, **keywords):
    """For what needs its inputs' values: the stream is worked off first."""

    def unwrapped(value):
        assert not isinstance(value, np.ndarray), "a host array was mixed in"
        if isinstance(value, tuple | list):
            return type(value)(map(unwrapped, value))
        return getattr(value, "_values", value)

    def wrapped(value):
        if isinstance(value, dict):
            return {key: wrapped(item) for key, item in value.items()}
        if isinstance(value, np.ndarray | np.generic):
            return ndarray(np.asarray(value), cuda._allocate(value.nbytes))
        return tuple(map(wrapped, value)) if isinstance(value, tuple) else value

    cuda.get_current_stream().synchronize()
    return wrapped(
        function(*unwrapped(arguments), **{k: unwrapped(v) for k, v in keywords.items()})
    )
