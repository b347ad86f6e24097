"""Read the boxes that the kernel asks for."""
