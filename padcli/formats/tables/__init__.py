"""Parquet, Arrow IPC and JSON Lines. Only `column` and `folders` can be imported without pyarrow.

Tasks are the only parallelism. pyarrow's own threads are not asked for, as each worker has a core already.
"""
