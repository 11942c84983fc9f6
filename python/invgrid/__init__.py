"""Invert, solve and multiply dense matrices with Invgrid, on this machine or on a cluster."""

from ._invctl import AccuracyError, Cluster, InvgridError, Local
from ._operations import inv, matmul, solve

__all__ = ["AccuracyError", "Cluster", "InvgridError", "Local", "inv", "matmul", "solve"]
