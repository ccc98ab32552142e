# SPDX-License-Identifier: GPL-2.0
"""Usage: plot.py TABLES.json FOLDER. Draws Wong and Lam's figures from `make tables`."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from figures import Row, chaining, select
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

SIDES = {"sign_us": "Signing", "verify_us": "Verifying"}
MARKERS = "osD^vPX*"


def new_figure(rows: int, columns: int, **shared: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(10, 1 + 2.7 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, **shared)


def draw_lines(
    axes: Axes, rows: list[Row], name: Callable[[Row], str], x: str, y: Callable[[Row], float]
) -> None:
    for index, label in enumerate(dict.fromkeys(map(name, rows))):
        line = [row for row in rows if name(row) == label]
        axes.loglog(
            [row[x] for row in line],
            [y(row) for row in line],
            marker=MARKERS[index],
            ms=4,
            label=label.strip("`"),
        )
    axes.set_xticks(sorted({row[x] for row in rows}))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel({"block": "packets in a block", "bits": "bits in the modulus"}[x])
    axes.grid(alpha=0.3)


def per_second(key: str) -> Callable[[Row], float]:
    return lambda row: 1e6 / row[key]


def per_block(key: str) -> Callable[[Row], float]:
    return lambda row: row["block"] * row[key]


def draw_rates(results: Row) -> Figure:
    figure, axes = new_figure(2, 3, sharey=True)
    names = dict.fromkeys(row["signature"] for row in results["rates"])
    for line, (key, side) in zip(axes, SIDES.items(), strict=True):
        for one, name in zip(line, names, strict=True):
            rows = select(results["rates"], signature=name)
            draw_lines(one, rows, chaining, "block", per_second(key))
            one.set_title(f"{side}, {name} ({rows[0]['code']})")
        line[0].set_ylabel("packets a second")
    axes[1][2].legend(fontsize=7)
    return figure


def draw_chaining(results: Row) -> Figure:
    figure, axes = new_figure(1, 3)
    rows = results["chaining"]
    for one, (key, side) in zip(axes, SIDES.items(), strict=False):
        draw_lines(one, rows, chaining, "block", per_block(key))
        one.set(title=side, ylabel="microseconds a block")
    rows = select(results["rates"], code="product", payload=1024, cache=True)
    rows = [row for row in rows if row["scheme"] != "each"]
    draw_lines(axes[2], rows, chaining, "block", lambda row: row["added_bytes"])
    axes[2].set(title="Trailer, with eFFS-2048", ylabel="bytes a packet")
    axes[0].legend(fontsize=8)
    return figure


def draw_signatures(results: Row) -> Figure:
    figure, axes = new_figure(1, 2, sharey=True)
    for one, (key, side) in zip(axes, SIDES.items(), strict=True):
        draw_lines(
            one,
            results["signatures"],
            lambda row: f"{row['signature']} ({row['code']})",
            "bits",
            per_second(key),
        )
        one.set_title(side)
    axes[0].set_ylabel("signatures a second")
    axes[0].legend(fontsize=7)
    return figure


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    results, folder = json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    plots = {"rates": draw_rates, "chaining": draw_chaining, "signatures": draw_signatures}
    for name, draw in plots.items():
        draw(results).savefig(folder / f"{name}.png", dpi=90)
    print(f"Plots are in {folder}.")


if __name__ == "__main__":
    main()
