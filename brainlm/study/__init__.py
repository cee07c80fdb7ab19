"""Loads, runs and saves whole analyses."""
