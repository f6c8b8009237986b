"""Side-by-side measurements against other libraries; see docs/benchmarks.md."""
