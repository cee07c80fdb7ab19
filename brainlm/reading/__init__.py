"""Models of reading times."""
