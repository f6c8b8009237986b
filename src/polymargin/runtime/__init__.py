"""What compiled code stands on: caching, threads and vector instructions."""
