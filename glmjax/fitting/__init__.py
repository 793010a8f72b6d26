"""From a `Problem` to its `Solution`, under a trace or on the host."""
