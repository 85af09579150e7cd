"""The browser pages: the live console, and the labelling page."""
