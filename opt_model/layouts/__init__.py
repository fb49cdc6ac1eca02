"""Buffer layouts as data: what a kernel keeps in each memory, and the limits of that kernel."""
