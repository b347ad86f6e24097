"""What the two halves share: a `Table` of columns, and the readers that give boxes of their sequences."""
