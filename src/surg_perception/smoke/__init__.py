"""From the network's output to the smoke level and the state of the view."""
