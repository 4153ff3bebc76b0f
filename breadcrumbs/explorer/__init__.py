"""The explorer: a read-only web page on loopback. `server.py` has its routes, and `static/` its pages."""
