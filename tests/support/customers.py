"""A synthetic table with categories, identifiers, free text, dates and missing values."""

import numpy as np
import pandas as pd

OMITTED = ["customer", "note", "joined"]


def create_customers(row_count=200):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "customer": [f"C{index}" for index in range(row_count)],
            "age": rng.integers(18, 80, row_count),
            "home": rng.choice(["own", "rent", "none", "<b>&"], row_count, p=[0.4, 0.3, 0.2, 0.1]),
            "income": rng.lognormal(7, 1, row_count).round(2),
            "member": rng.choice(["yes", "no"], row_count),
            "note": [f"called on day {index}" for index in range(row_count)],
            "joined": [f"2024-01-{1 + index % 9:02}" for index in range(row_count)],
        }
    )
    frame.loc[3, "home"] = frame.loc[5, "income"] = np.nan
    return frame
