"""Figures and pages from result objects."""
