"""The live console: a node that serves one page."""
