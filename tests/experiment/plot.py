# SPDX-License-Identifier: GPL-2.0
"""Usage: plot.py EXPERIMENT.json FOLDER. Draws the experiment, and prints its tables."""

import json
import math
import sys
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

Point = dict[str, Any]

SCHEMES = {
    "tree": "P",
    "manifest": "v",
    "saida": "s",
    "emss": "o",
    "augchain": "D",
    "piggyback": "^",
}
LOSSES = (5, 10, 20)
GOAL = 0.99


def select(points: list[Point], loss: int, scheme: str) -> list[Point]:
    found = [p for p in points if p["loss"] == loss and p["config"]["scheme"] == scheme]
    return sorted(found, key=lambda p: (p["added_bytes"], -p["share"]))


def unbeaten(points: list[Point]) -> list[Point]:
    kept: list[Point] = []
    for point in points:
        if not kept or point["share"] > kept[-1]["share"]:
            kept.append(point)
    return kept


def column(points: list[Point], name: str, scale: float = 1) -> list[float]:
    return [scale * point[name] for point in points]


def new_figure(rows: int, columns: int, **shared: bool) -> tuple[Figure, Any]:
    figure = Figure(figsize=(10, 1 + 2.7 * rows), layout="constrained")
    axes = figure.subplots(rows, columns, **shared)
    for one in figure.axes:
        one.grid(alpha=0.3)
    return figure, axes


def draw_share(results: dict[str, list[Point]]) -> Figure:
    figure, axes = new_figure(1, 3, sharey=True)
    for one, loss in zip(axes, LOSSES, strict=True):
        for index, (scheme, marker) in enumerate(SCHEMES.items()):
            grid = select(results["grid"], loss, scheme)
            front = unbeaten(select(results["front"], loss, scheme))
            style = {"color": f"C{index}", "marker": marker}
            one.scatter(
                column(grid, "added_bytes"), column(grid, "share", 100), 6, alpha=0.15, **style
            )
            one.plot(
                column(front, "added_bytes"),
                column(front, "share", 100),
                ms=4,
                label=scheme,
                **style,
            )
        one.set(
            title=f"{loss}% loss", xlabel="added bytes a packet", xscale="log", ylim=(85, 100.5)
        )
        one.set_xticks([20, 50, 100, 200, 400], ["20", "50", "100", "200", "400"])
        one.set_xlim(18, 500)
    axes[0].set_ylabel("verified, % of those that arrive")
    axes[0].legend(loc="lower right", fontsize="small")
    return figure


def draw_times(results: dict[str, list[Point]]) -> Figure:
    figure, axes = new_figure(2, 3, sharex=True, sharey=True)
    for row, name in zip(axes, ("encode", "decode"), strict=True):
        for one, loss in zip(row, LOSSES, strict=True):
            for scheme, marker in SCHEMES.items():
                good = [p for p in select(results["front"], loss, scheme) if p["share"] > 0.9]
                times = column(good, f"{name}_us")
                one.plot(column(good, "share", 100), times, marker, ms=4, label=scheme)
            one.set_title(f"{name}, {loss}% loss")
        row[0].set_ylabel("µs for 128 packets")
    for one in axes[1]:
        one.set_xlabel("verified, %")
    axes[0][0].set_ylim(bottom=0)
    axes[1][0].legend(loc="upper left", fontsize="small", ncols=2)
    return figure


def code_of(point: Point) -> tuple[int, int]:
    """The packets that a seal needs, and the number sent."""
    needed = int(point["config"].get("signature_pieces", 1))
    return needed, needed * int(point["config"]["copies"])


def formula(point: Point) -> float:
    """The chance that too few of a seal's packets arrive, each being lost on its own."""
    (needed, sent), loss = code_of(point), point["loss"] / 100
    return sum(math.comb(sent, k) * (1 - loss) ** k * loss ** (sent - k) for k in range(needed))


def draw_formulas(axes: Axes, points: list[Point], pieces: int) -> None:
    for index, loss in enumerate(LOSSES):
        line = [p for p in points if p["loss"] == loss and code_of(p)[0] == pieces]
        sizes, color = column(line, "seal_bytes"), f"C{index}"
        axes.plot(
            sizes, [100 - 100 * formula(p) for p in line], color=color, label=f"{loss}%, formula"
        )
        measured = column(line, "seals_delivered", 100)
        axes.plot(sizes, measured, "o", color=color, label=f"{loss}%, simulated")
    axes.set(title="repeated" if pieces == 1 else f"erasure-coded, {pieces} pieces needed")
    axes.set(xlabel="bytes sent for one seal")


def draw_independent(results: dict[str, list[Point]]) -> Figure:
    figure, axes = new_figure(1, 3, sharex=True, sharey=True)
    for one, pieces in zip(axes, (1, 2, 4), strict=True):
        draw_formulas(one, results["formulas"], pieces)
    axes[0].set(ylabel="seals delivered, %", ylim=(75, 101))
    axes[0].legend(loc="lower right", fontsize="small")
    return figure


def draw_bursts(results: dict[str, list[Point]]) -> Figure:
    figure, axes = new_figure(1, 3, sharex=True, sharey=True)
    for one, distance in zip(axes, ("8", "16", "32"), strict=True):
        near = [p for p in results["seals"] if p["config"]["signature_distance"] == distance]
        for pieces in (1, 2, 4):
            line = [p for p in near if code_of(p)[0] == pieces]
            label = "repeated" if pieces == 1 else f"erasure, {pieces} pieces"
            one.plot(
                column(line, "seal_bytes"), column(line, "seals_delivered", 100), "o-", label=label
            )
        one.set(title=f"signature_distance = {distance}", xlabel="bytes sent for one seal")
    axes[0].set_ylabel("seals delivered, % (20% loss, bursts of 8)")
    axes[2].legend(loc="lower right", fontsize="small")
    return figure


def describe(point: Point) -> str:
    fixed = ("oversize", "block_size", "block_period", "signature_packet", "signature_distance")
    return " ".join(f"{key}={value}" for key, value in point["config"].items() if key not in fixed)


def print_tables(results: dict[str, list[Point]]) -> None:
    print(f"The fewest added bytes that verify {GOAL:.0%}, or else the greatest share:")
    for loss in LOSSES:
        for scheme in SCHEMES:
            front = unbeaten(select(results["front"], loss, scheme))
            best = next((p for p in front if p["share"] >= GOAL), front[-1])
            print(
                f"{loss:3}% {best['added_bytes']:4.0f} bytes {best['share']:7.2%}"
                f" {best['encode_us']:4.0f} µs {best['decode_us']:4.0f} µs  {describe(best)}"
                + " (fragments)"
                * best["fragments"]
            )
    print("With each scheme's defaults:")
    for point in results["defaults"]:
        print(
            f"{point['loss']:3}% {point['added_bytes']:4.0f} bytes {point['share']:7.2%} ",
            describe(point),
        )
    worst = max(abs(1 - p["seals_delivered"] - formula(p)) for p in results["formulas"])
    print(f"Simulated delivery of seals is within {100 * worst:.1f} points of the formulas.")
    for point in results["refused"]:
        print(f"Skipped {describe(point)}: {point['why']}")


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    results, folder = json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    plots = {
        "share": draw_share,
        "times": draw_times,
        "seal-independent": draw_independent,
        "seal-bursts": draw_bursts,
    }
    for name, draw in plots.items():
        draw(results).savefig(folder / f"{name}.png", dpi=90)
    print_tables(results)
    print(f"Plots are in {folder}.")


if __name__ == "__main__":
    main()
