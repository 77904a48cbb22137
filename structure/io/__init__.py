"""Reading and writing of tables.

    source -> TableSource -> RowBatch -> RowCounts -> EncodedColumn -> Dataset

`sources` opens any source as a `TableSource`, which has a header and yields batches of rows. `aggregation` merges equal
rows batch by batch, on their raw values. Only then does `structure.preprocessing` infer each column's type, from its
distinct values. Memory is therefore proportional to the distinct rows, and no result depends on the row order.
"""

from structure.io.reader import read_table
from structure.io.records import encode_column, parse_numeric_column, read_records

__all__ = ["encode_column", "parse_numeric_column", "read_records", "read_table"]
