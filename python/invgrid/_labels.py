"""Carries pandas labels from operands to results. pandas is imported only if one has labels."""

from __future__ import annotations

import sys
from typing import Any

from ._files import Array


def axis_labels(operand: object, axis: int) -> Any:
    """The pandas Index along an axis of a DataFrame or Series, or None."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(operand, (pandas.DataFrame, pandas.Series)):
        return None
    return operand.axes[axis]


def require_agreement(of_a: Any, of_b: Any) -> None:
    if of_a is None or of_b is None or of_a.equals(of_b):
        return
    for position, (first, second) in enumerate(zip(of_a, of_b)):
        if first != second:
            raise ValueError(
                f"the labels differ at position {position}: {first!r} in a, {second!r} in b;"
                " reindex one of them"
            )


def require_true_diagonal(a: object) -> None:
    """With the same labels in two orders, the entries at (i, i) are not the diagonal meant."""
    rows, columns = axis_labels(a, 0), axis_labels(a, 1)
    if rows is not None and set(rows) == set(columns) and not rows.equals(columns):
        raise ValueError(
            "a's rows and columns have the same labels in different orders, so the wrong entries"
            " would be taken for its diagonal; pass a[a.index]"
        )


def attach(values: Array, axes: list[Any]) -> Any:
    """The values as a Series or DataFrame if any of their axes has labels."""
    if all(labels is None for labels in axes):
        return values
    import pandas

    kind = pandas.Series if values.ndim == 1 else pandas.DataFrame
    return kind(values, *axes, copy=False)
