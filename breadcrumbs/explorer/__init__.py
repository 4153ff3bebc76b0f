"""The explorer: a read-only web page on loopback. `routes.py` has what it can be asked, and `static/` its pages."""
