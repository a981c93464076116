"""Formulas: formulaic parses them and runs their transforms, and they become a model's terms."""
