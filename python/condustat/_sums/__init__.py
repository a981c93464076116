"""Equation (1) of arXiv:1903.10914 and its influence values, through the Rust core."""
