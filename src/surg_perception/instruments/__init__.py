"""From the network's output to instruments and their tips."""
