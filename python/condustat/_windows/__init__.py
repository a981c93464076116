"""Where a functional is evaluated: designs, automatic points and their windows."""
