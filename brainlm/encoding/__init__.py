"""Encoding models: splits, fits, and scores per target and region."""
