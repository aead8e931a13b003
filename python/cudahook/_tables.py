"""The command's CSV and JSON as DataFrames. pandas is slow to import, so this is imported late."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import IO, Any

import pandas as pd

# The columns of text in the exported tables. Names repeat, so categories save most of the memory.
TEXT = (
    "host kernel call ranges op module cache_config requested_cache_config limiter grid_too_small "
    "symbol unmeasured method launches_kernels kind from_memory to_memory async name domain "
    "thread_name category_name color finished what subject message action memory command complete "
    "filter file function instruction opcode"
).split()

# What the export puts before a text that a spreadsheet would run.
GUARD = re.compile(r"^'(?= *[-=+@\t\r\n])")


def read_csv(source: IO[bytes]) -> pd.DataFrame:
    table = pd.read_csv(
        source,
        dtype=dict.fromkeys(TEXT, "category"),
        keep_default_na=False,  # a kernel may be called "null"
        na_values=[""],
    )
    for column in table.columns.intersection(TEXT):
        if any(GUARD.match(name) for name in table[column].cat.categories):
            table[column] = (
                table[column].str.replace(GUARD.pattern, "", regex=True).astype("category")
            )
    return table


def frame(rows: Iterable[Sequence[Any]], columns: Sequence[str]) -> pd.DataFrame:
    """JSON's null becomes a NaN, so that a column of numbers stays one."""
    cells = [[math.nan if cell is None else cell for cell in row] for row in rows]
    return pd.DataFrame(cells, columns=list(columns))
