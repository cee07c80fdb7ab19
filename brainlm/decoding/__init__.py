"""Text from recordings: the search and its evaluation."""
