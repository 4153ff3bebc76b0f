"""Takes things out of a dataset's history, quarantine and kept files: an erased key, or what is past retention."""
