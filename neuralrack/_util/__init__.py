"""Utilities that any layer may use: array types, validation, files and progress."""
