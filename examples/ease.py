"""Item weights of the EASE recommender (Steck, 2019) from a sparse users-by-items matrix.

Usage: ease.py INTERACTIONS.mtx RIDGE WEIGHTS.npy
"""

import sys

import numpy as np
import scipy.io

import invgrid

interactions = scipy.io.mmread(sys.argv[1]).tocsr().astype(np.float64)
gram = (interactions.T @ interactions).toarray()

# The shifted Gram matrix is positive definite, so Invgrid takes Cholesky: half the work.
weights = invgrid.inv(gram, shift=float(sys.argv[2]))
weights /= -weights.diagonal()
np.fill_diagonal(weights, 0)

np.save(sys.argv[3], weights)
