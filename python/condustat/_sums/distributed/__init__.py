"""The first step on the workers of an executor."""
