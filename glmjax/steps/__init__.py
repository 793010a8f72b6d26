"""Steps that the solver may take in place of Newton's."""
