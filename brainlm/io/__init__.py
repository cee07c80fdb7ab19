"""Files to the shared types and back."""
