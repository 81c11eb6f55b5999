"""Data frames whose names stay text in a notebook."""

import pandas as pd


class _Literal(pd.DataFrame):
    @property
    def _constructor(self) -> type:
        return _Literal

    def _repr_html_(self) -> str | None:
        html = super()._repr_html_()
        return html and html.replace("$", "<span>$</span>")


def literal(table: pd.DataFrame) -> pd.DataFrame:
    """Keep a notebook from typesetting what stands between two dollar signs, in a frame that has any."""
    words = table.select_dtypes(exclude="number").to_numpy().ravel()
    return _Literal(table) if any("$" in str(text) for text in {*table.columns, *table.index, *words}) else table
