"""The numerical core: arrays in, arrays out, with no labels, warnings or exceptions."""
