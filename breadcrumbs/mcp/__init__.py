"""Serves the read-only questions to an assistant, over the Model Context Protocol."""
