"""Scores, nulls, ceilings and corrections, on arrays."""
