"""Finding notes and passages, by their words and by their meaning."""
