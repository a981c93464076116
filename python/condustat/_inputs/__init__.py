"""From users' arrays and frames to float64, and back to their names, dates and labels."""
