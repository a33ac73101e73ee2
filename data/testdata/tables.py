"""Writes tables/pandas_* as pandas does, by default and without the index. Run it in this folder."""

import numpy as np
import pandas as pd

frames = {
    "mixed": pd.DataFrame({
        "name": ['Adélie, 5" tall', 'two\nlines; "quoted"', None],
        "mass": [1.234, np.nan, 1e5],
        "adult": [True, False, None],
        "seen": pd.to_datetime(["2020-01-02", None, "2021-03-04"]),
    }),
    "array": pd.DataFrame([[1.5, 2], [3, 4]]),
    "years": pd.DataFrame({2019: [1, 3], 2020: [2, 4]}),
    "lists": pd.DataFrame({"tags": ["a;b", "c;d", None, "e;f"]}),
}
for name, frame in frames.items():
    frame.to_csv(f"tables/pandas_{name}.csv")
    frame.to_csv(f"tables/pandas_{name}.bare", index=False)

pd.Series([7, 3, 5]).to_csv("tables/pandas_series.csv")
pairs = pd.MultiIndex.from_tuples([("a", "p"), ("a", "q")])
pd.DataFrame({"shape": ["round", "flat"]}, index=pairs).to_csv("tables/pandas_two_indexes.csv")
pd.DataFrame([[1, 2], [3, 4]], columns=pairs).to_csv("tables/pandas_two_headers.csv")
