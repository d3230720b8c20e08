"""Rows of figures, for a program, a terminal and a notebook alike."""

import html
from collections.abc import Iterable, Mapping
from typing import Any

Row = dict[str, Any]


WIDEST_LIST = 60  # in characters, on a terminal


def spell(value: Any, widest: int | None = None) -> str:
    if isinstance(value, list):
        whole = "; ".join(map(spell, value))
        return whole if widest is None or len(whole) <= widest else f"{whole[: widest - 3]}..."
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


class Table(list[Row]):
    """A list of dictionaries, so `pandas.DataFrame(table)` works too.

    `summary` has the figures of the whole. A notebook draws the column `bars` as bars.
    """

    def __init__(
        self, rows: Iterable[Row], summary: Mapping[str, Any], bars: str | None = None
    ) -> None:
        super().__init__(rows)
        self.summary = dict(summary)
        self.bars = bars

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self for column in row))

    def _holds_numbers(self, column: str) -> bool:
        return any(isinstance(row.get(column), int | float) for row in self)

    def __repr__(self) -> str:
        padded = []
        for column in self.columns:
            cells = [column, *(spell(row.get(column), WIDEST_LIST) for row in self)]
            width = max(map(len, cells))
            pad = str.rjust if self._holds_numbers(column) else str.ljust
            padded.append([pad(cell, width) for cell in cells])
        lines = ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
        return "\n".join(lines + [f"{key}: {spell(value)}" for key, value in self.summary.items()])

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        longest = max((row.get(self.bars or "") or 0 for row in self), default=0)

        def cell(row: Row, column: str) -> str:
            style = f"text-align:{'right' if self._holds_numbers(column) else 'left'}"
            if column == self.bars and longest:
                end = f"{(row.get(column) or 0) / longest:.0%}"
                style += (
                    f";min-width:12em;background:linear-gradient(90deg,#4c9be880 {end},#0000 0)"
                )
            return f'<td style="{style}">{html.escape(spell(row.get(column)))}</td>'

        columns = self.columns
        head = "".join(f"<th>{html.escape(column)}</th>" for column in columns)
        body = "".join(f"<tr>{''.join(cell(row, each) for each in columns)}</tr>" for row in self)
        whole = ", ".join(f"{key}: {spell(value)}" for key, value in self.summary.items())
        return f"<table><tr>{head}</tr>{body}</table><p>{html.escape(whole)}</p>"
