"""Puts idle agents away, and loads each when it has something to do. A home of a few agents never imports this."""
