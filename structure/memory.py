"""Returning freed memory to the operating system while a large table is read or scored."""

_MIN_ROW_COUNT = 1_000_000


def release_memory(row_count: int) -> None:
    """Release the unused pages of both allocators, if `row_count` is large enough for that to matter.

    They keep freed arrays resident, which adds up to a second copy of a table whose columns are copied one by one.
    """
    if row_count >= _MIN_ROW_COUNT:
        import pyarrow as pa

        pa.default_memory_pool().release_unused()
        pa.system_memory_pool().release_unused()
