"""Make sequences of arrays. None of these knows what kind of file holds them."""
