"""Words to per-word numbers, and those to a design matrix."""
