"""The command line. A command is a few lines over library calls; `main.py` lists them all."""
