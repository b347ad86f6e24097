"""Parquet, Arrow IPC and JSON Lines. What the rest of padcli imports from here needs no pyarrow.

Tasks are the only parallelism. pyarrow's own threads are not asked for, as each worker has a core already.
"""
