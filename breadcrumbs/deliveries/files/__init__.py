"""Where delivered files are: the landing folder, local or remote, control files, and the kept copies."""
