"""Masks, regions, nuisance removal and checks of a data set."""
