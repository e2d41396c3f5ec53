"""`Detector`, the runtimes behind it, and video."""
