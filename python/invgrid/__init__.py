"""Invert, solve and multiply dense matrices with Invgrid, on this machine or on a cluster."""

from typing import TYPE_CHECKING

from ._errors import AccuracyError, InvgridError, NotPositiveDefiniteError, linalg_warning
from ._invctl import Cluster, Local
from ._operations import inv, matmul, solve

if TYPE_CHECKING:
    from ._errors import LinAlgWarning
else:

    def __getattr__(name: str) -> object:
        if name == "LinAlgWarning":
            return linalg_warning()
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "AccuracyError",
    "Cluster",
    "InvgridError",
    "LinAlgWarning",
    "Local",
    "NotPositiveDefiniteError",
    "inv",
    "matmul",
    "solve",
]
