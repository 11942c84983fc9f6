"""Katz proximity: walks of every length between two nodes, each step damped by a factor.

Usage: katz.py GRAPH.mtx PROXIMITY.npy
"""

import sys

import numpy as np
import scipy.io

import invgrid

adjacency = scipy.io.mmread(sys.argv[1]).toarray()

# The sum of (damping * A)^k converges, since no eigenvalue exceeds the largest degree.
damping = 0.5 / np.abs(adjacency).sum(axis=1).max()
proximity = invgrid.inv(adjacency, scale=-damping, shift=1, out=sys.argv[2])
proximity[np.diag_indices_from(proximity)] -= 1  # leave out the walks of length 0
