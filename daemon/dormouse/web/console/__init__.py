"""The operator's pages and their JSON API. Imported only by a daemon that serves them."""
