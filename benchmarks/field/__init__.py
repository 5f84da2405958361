"""`adapt` on real tables, signals, texts and numbers: `python -m benchmarks.field DATA`."""
