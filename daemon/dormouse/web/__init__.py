"""What the daemon serves over HTTP. Only `server` is light to import."""
