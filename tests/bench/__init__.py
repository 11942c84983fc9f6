"""Benchmarks that print Markdown tables. `python3 -m bench --help` lists the options."""
