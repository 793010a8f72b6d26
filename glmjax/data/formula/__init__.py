"""Everything that needs formulaic.

formulaic parses the formula, evaluates its expressions and supplies the transforms and contrasts.
The design is filled in here, so that its size is known first and each column is written once.
"""
