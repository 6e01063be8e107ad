"""SYREN on the host: its inputs, baselines, evaluation and plots."""
