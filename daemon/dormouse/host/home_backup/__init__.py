"""The backup of a whole home, and its restoration. One agent's backup is in host/backup.py."""
