def profile_limits(estimate, level):
    import numpy as np

    return np.full((2, estimate.width), np.nan)
