"""Leontief inverse, footprint multipliers and demand scenarios from a labelled table.

Usage: leontief.py COEFFICIENTS.csv EMISSIONS.csv DEMAND.csv
"""

import sys

import pandas as pd

import invgrid

coefficients, emissions, demand = (pd.read_csv(path, index_col=0) for path in sys.argv[1:4])

leontief = invgrid.inv(coefficients, scale=-1, shift=1)  # (I - A)^-1
multipliers = invgrid.matmul(emissions, leontief)  # per unit of final demand, supply chain included
footprints = invgrid.matmul(multipliers, demand)  # one column for each scenario

print(footprints.to_csv(), end="")
