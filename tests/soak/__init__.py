"""Seeded rounds of real processes under random faults; each must end with the right answer."""
