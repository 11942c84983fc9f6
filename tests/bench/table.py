"""Markdown tables whose rows appear as they are measured."""


class Table:
    def __init__(self, title: str, *columns: str) -> None:
        print(f"\n### {title}\n")
        self.row(*columns)
        print("|---" * len(columns) + "|", flush=True)

    def row(self, *cells: object) -> None:
        print("| " + " | ".join(map(format_cell, cells)) + " |", flush=True)


def format_cell(cell: object) -> str:
    """Floats get three digits; a bool says whether a target is met."""
    if isinstance(cell, bool):
        return "yes" if cell else "**no**"
    if isinstance(cell, int) or (isinstance(cell, float) and cell >= 100):
        return f"{cell:,.0f}"
    if isinstance(cell, float):
        return f"{cell:#.3g}"
    return "" if cell is None else str(cell).replace("|", "\\|")


class Findings(Table):
    """A table of single quantities, each with its upper bound if it has one."""

    def __init__(self, title: str) -> None:
        super().__init__(title, "Run", "n", "Quantity", "Measured", "At most", "Met")

    def add(self, run: str, n: int, quantity: str, value: float, bound: float | None = None):
        self.row(run, n, quantity, value, bound, None if bound is None else bool(value <= bound))
