"""Ridge regression on arrays, with exact cross-validation from one decomposition."""
