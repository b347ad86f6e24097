"""Write the arrays to a staging area, and publish them with a manifest."""
