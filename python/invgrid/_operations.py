"""The operations. Each takes arrays, memmaps or pandas objects, and labels its result like them."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ._files import Array, backing_file, same_view, store, take
from ._invctl import Cluster, Local, run_job
from ._labels import attach, axis_labels, require_agreement, require_true_diagonal

Method = Literal["auto", "lu", "cholesky", "block-recursive"]


def _values(operand: ArrayLike, name: str, dimensions: tuple[int, ...]) -> Array:
    # np.asarray would wrap a sparse matrix in one object, and uncover masked entries.
    if hasattr(operand, "toarray"):
        raise ValueError(f"{name} is sparse; pass {name}.toarray()")
    if isinstance(operand, np.ma.MaskedArray) and np.any(operand.mask):
        raise ValueError(f"{name} has masked entries; give them values with {name}.filled()")
    array = np.asarray(operand)
    if array.ndim not in dimensions:
        allowed = " or ".join(map(str, dimensions))
        raise ValueError(f"{name} must have {allowed} dimensions, not {array.ndim}")
    # A DataFrame whose columns differ in type yields objects.
    try:
        return array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise ValueError(f"every entry of {name} must be a real number ({error})") from None


def _square(operand: ArrayLike) -> Array:
    array = _values(operand, "a", (2,))
    if array.shape[0] != array.shape[1]:
        raise np.linalg.LinAlgError(f"a must be square, not {array.shape[0]} x {array.shape[1]}")
    return array


def _compute(
    operation: str,
    operands: list[Array],
    options: dict[str, object],
    out: str | os.PathLike[str] | None,
    on: Local | Cluster | None,
) -> Array:
    if out is not None and Path(out).suffix != ".npy":
        raise ValueError(f"out must name a .npy file, not {os.fspath(out)!r}")
    with tempfile.TemporaryDirectory(prefix="invgrid-") as name:
        directory = Path(name)
        inputs = [store(operands[0], directory / "a.npy")]
        for second in operands[1:]:
            repeated = same_view(operands[0], second)
            inputs.append(inputs[0] if repeated else store(second, directory / "b.npy"))
        output = directory / "result.npy" if out is None else Path(out).absolute()
        run_job(operation, inputs, {**options, "output": output}, on)
        result: Array = take(output) if out is None else np.load(output, mmap_mode="r+")
        return result


def inv(
    a: ArrayLike,
    *,
    scale: float | None = None,
    shift: float | None = None,
    method: Method | None = None,
    diagonal: bool = False,
    out: str | os.PathLike[str] | None = None,
    on: Local | Cluster | None = None,
) -> Any:
    """The inverse of scale * a + shift * I, or only its diagonal.

    The inverse's rows carry a's column labels. Raises numpy.linalg.LinAlgError if the matrix is
    singular. With `out`, the result is kept in that .npy file and mapped from it.
    """
    matrix = _square(a)
    if shift or diagonal:
        require_true_diagonal(a)
    options: dict[str, object] = dict(scale=scale, shift=shift, method=method, diagonal=diagonal)
    result = _compute("invert", [matrix], options, out, on)
    if diagonal:
        return attach(result.reshape(-1), [axis_labels(a, 1)])
    return attach(result, [axis_labels(a, 1), axis_labels(a, 0)])


def solve(
    a: ArrayLike,
    b: ArrayLike,
    *,
    scale: float | None = None,
    shift: float | None = None,
    method: Method | None = None,
    transpose: bool = False,
    out: str | os.PathLike[str] | None = None,
    on: Local | Cluster | None = None,
) -> Any:
    """The x for which (scale * a + shift * I) @ x = b, or the same with a transposed.

    b is a vector or a matrix. Errors and `out` are as for `inv`.
    """
    matrix, sides = _square(a), _values(b, "b", (1, 2))
    if shift:
        require_true_diagonal(a)
    equations, unknowns = (1, 0) if transpose else (0, 1)
    require_agreement(axis_labels(a, equations), axis_labels(b, 0))
    options: dict[str, object] = dict(
        scale=scale, shift=shift, method=method, transpose_a=transpose
    )
    result = _compute("solve", [matrix, sides], options, out, on).reshape(sides.shape)
    axes = [axis_labels(a, unknowns), axis_labels(b, -1)]
    return attach(result, axes[: sides.ndim])


def matmul(
    a: ArrayLike,
    b: ArrayLike,
    *,
    out: str | os.PathLike[str] | None = None,
    on: Local | Cluster | None = None,
) -> Any:
    """The product a @ b of matrices or vectors. matmul(x.T, x) does half the arithmetic."""
    left, right = _values(a, "a", (1, 2)), _values(b, "b", (1, 2))
    require_agreement(axis_labels(a, -1), axis_labels(b, 0))
    shape = left.shape[:-1] + right.shape[1:]
    axes = [axis_labels(x, axis) for x, axis in ((a, 0), (b, -1)) if np.ndim(x) == 2]

    # To invctl a vector is a column. A transposed view is passed as the array that it views.
    transpose_b = right.ndim == 2 and backing_file(right.T) is not None
    right = right.T if transpose_b else right
    transpose_a = left.ndim == 1 or same_view(left.T, right) or backing_file(left.T) is not None
    left = left.T if transpose_a else left
    options: dict[str, object] = dict(transpose_a=transpose_a, transpose_b=transpose_b)
    result = _compute("multiply", [left, right], options, out, on).reshape(shape)
    return attach(result, axes) if shape else result[()]
