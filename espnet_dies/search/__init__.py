"""The generation loop, its run directory and its workers."""
