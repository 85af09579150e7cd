"""From the network's output to pieces of gauze."""
