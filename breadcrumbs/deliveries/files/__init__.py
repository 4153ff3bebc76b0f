"""Holds what handles delivered files: the landing folder, local or remote, control files, and the kept copies."""
