"""Python data of any kind, saved as an Arrow file that every command reads as a table.

`kinds` takes the data apart into batches of columns, `cells` turns Python's objects into Arrow arrays, and `writer`
settles each column's type over all the batches.
"""
