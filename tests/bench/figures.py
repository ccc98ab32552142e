# SPDX-License-Identifier: GPL-2.0
"""Usage: figures.py PAGE.md RESULTS.json...

Rewrites what stands between `<!-- figures: NAME -->` and `<!-- end -->` in the page.
"""

import json
import math
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Row = dict[str, Any]

BLOCK = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
TARGETS = {
    "sign_vs_hmac": "Signing a packet, over HMAC-SHA256",
    "verify_vs_hmac": "Verifying a packet, over HMAC-SHA256",
    "effs_sign_vs_ed25519": "One eFFS signature, over Ed25519",
    "effs_verify_vs_ed25519": "One eFFS verification, over Ed25519",
    "hors_verify_vs_ed25519": "One TV-HORS verification, over Ed25519",
}
PATH_SETS = {"all": "All paths", "without AVX-512": "Without AVX-512", "portable": "Portable"}
COST_HEADS = ["Sign, us", "Verify, us", "Sign over HMAC", "Verify over HMAC", "Added bytes"]


def number(value: float, digits: int = 3) -> str:
    if not value:
        return "0"
    places = digits - 1 - math.floor(math.log10(value))
    return f"{round(value, places):,.{max(places, 0)}f}"


def table(heads: list[str], rows: Iterable[list[Any]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def pivot(
    rows: Iterable[Row],
    corner: str,
    down: Callable[[Row], str],
    across: Callable[[Row], str],
    cell: Callable[[Row], str],
) -> str:
    cells = {(down(row), across(row)): cell(row) for row in rows}
    columns = list(dict.fromkeys(column for _, column in cells))
    lines = dict.fromkeys(line for line, _ in cells)
    return table(
        [corner, *columns],
        ([line, *(cells.get((line, column), "") for column in columns)] for line in lines),
    )


def select(rows: list[Row], **wanted: Any) -> list[Row]:
    return [row for row in rows if wanted.items() <= row.items()]


def times(row: Row) -> str:
    return f"{number(row['sign_us'])} / {number(row['verify_us'])}"


def rates(row: Row) -> str:
    return f"{number(1000 / row['sign_us'])} / {number(1000 / row['verify_us'])}"


def costs(row: Row) -> list[str]:
    keys = ("sign_us", "verify_us", "sign_vs_hmac", "verify_vs_hmac")
    return [*(number(row[key]) for key in keys), f"{row['added_bytes']:,.0f}"]


def chaining(row: Row) -> str:
    if row["scheme"] != "tree":
        return f"`{row['scheme']}`"
    size = "" if row["payload"] in (8, 1024) else f", {row['payload']} bytes"
    return f"Degree {row['degree']}{size}{'' if row['cache'] else ', no cache'}"


def marked(name: str, row: Row) -> str:
    return f"**{name}**" if row["code"] == "product" else name


def has_avx512(results: Row) -> bool:
    return "sha_avx512" in results["machine"]["paths"]


def machine(results: Row) -> str:
    facts = results["machine"]
    return table(
        ["CPU", "GCC", "OpenSSL", "libsodium", "Tuned paths"],
        [
            [
                *(facts[key] for key in ("cpu", "compiler", "openssl", "libsodium")),
                ", ".join(f"`{path}`" for path in facts["paths"]),
            ]
        ],
    )


def targets(results: Row) -> str:
    def judged(ratio: float | None, bound: float) -> list[str]:
        if ratio is None:
            return [f"{bound:.2f}", "Not run"]
        return [f"{bound:.2f}", number(ratio) + ("" if ratio <= bound else ", missed")]

    rows = [
        [
            f"`{row['key']}`",
            TARGETS[row["key"]],
            *judged(row["ratio"], row["at_most"]),
            number(results["ratios_portable"][row["key"]]),
        ]
        for row in results["targets"]
    ]
    kernel = judged(results["ratios"]["kernel_vs_esp"], 1)
    rows.append(["`kernel_vs_esp`", "Instructions in the guest, over ESP", *kernel, ""])
    return table(["Key", "Ratio", "At most", "Measured", "Portable"], rows)


def fastest(results: Row) -> str:
    tables = results["fastest"], results["manifest_fastest"], results["cold_fastest"]
    return table(
        ["Method", "Time, us", "1024 bytes, `tree`", "1316 bytes, `manifest`", "Out of cache"],
        (
            [rows[0]["method"], times(rows[0])]
            + [f"{r['sign_vs_mb_hmac']:.2f} / {r['verify_vs_mb_hmac']:.2f}" for r in rows]
            for rows in zip(*tables, strict=True)
        ),
    )


def sizes(results: Row) -> str:
    def name(row: Row) -> str:
        return f"`{row['name']}`" if row["name"].islower() else str(row["name"])

    return table(
        ["Payload", "Method", *COST_HEADS],
        ([row["payload"], name(row), *costs(row)] for row in results["sizes"]),
    )


def blocks(results: Row) -> str:
    rows = (row for row in results["blocks"] if row["block"] < 64)
    return table(["Block", *COST_HEADS], ([row["block"], *costs(row)] for row in rows))


def schemes(results: Row) -> str:
    rows = (row for row in results["schemes"] if not select(results["sizes"], name=row["name"]))
    return table(["Scheme", *COST_HEADS], ([f"`{row['name']}`", *costs(row)] for row in rows))


def workloads(results: Row) -> str:
    return table(
        ["Traffic", "Payload", "Packets a second", "Block", "Sent as"]
        + ["Cores to sign", "Cores to verify"],
        (
            [row["name"], row["payload"], f"{row['rate']:,}", row["block"], f"`{row['scheme']}`"]
            + [number(row["rate"] * row[key] / 1e6, 2) for key in ("sign_us", "verify_us")]
            for row in results["workloads"]
        ),
    )


def effs(results: Row) -> str:
    return pivot(
        [row for row in results["effs"] if has_avx512(results) or "AVX" not in row["paths"]],
        "Bits, levels",
        lambda row: f"{row['bits']}, {row['levels']}",
        lambda row: PATH_SETS[row["paths"]],
        times,
    )


def hors(results: Row) -> str:
    row = results["hors"]
    return table(
        ["Sign, us", "Verify, us", "Prepare, us", "Added bytes", "Chains for ten minutes, s"],
        [
            [
                number(row[key])
                for key in (
                    "sign_us",
                    "verify_us",
                    "prepare_us",
                    "added_bytes",
                    "chain_generation_seconds",
                )
            ]
        ],
    )


def paper_rates(results: Row) -> str:
    rows = select(results["rates"], signature="eFFS-2048")
    rows = [row for row in rows if row["block"] in (2, 8, 32, 128)]
    return pivot(rows, "Block", chaining, lambda row: str(row["block"]), rates)


def paper_delay(results: Row) -> str:
    return pivot(
        select(results["rates"], degree=2, payload=1024, cache=True),
        "Block",
        lambda row: marked(row["signature"], row),
        lambda row: str(row["block"]),
        lambda row: number(row["block"] * row["sign_us"]),
    )


def paper_speedups(results: Row) -> str:
    return "\n\n".join(
        pivot(
            select(results["speedups"], bits=bits),
            f"{bits} bits; k, t",
            lambda row: marked(row["variant"], row),
            lambda row: f"{row['k']}, {row['t']}",
            times,
        )
        for bits in (512, 2048)
    )


def paper_levels(results: Row) -> str:
    def key(row: Row) -> str:
        return marked(f"{row['bits']}; {row['k']}, {row['t']}", row)

    rows = [row for row in results["levels"] if row["k"] * row["t"] >= 128]
    signing = [{**row, "step": "Sign", "us": row["sign_us"]} for row in rows]
    verifying = [
        {**row, "step": f"{row['from']} to {row['to']}", "us": row["verify_us"]}
        for row in sorted(rows, key=lambda row: (row["from"], row["to"]))
    ]
    return pivot(
        signing + verifying,
        "Bits; k, t",
        key,
        lambda row: row["step"],
        lambda row: number(row["us"]),
    )


def by_modulus(rows: list[Row], cell: Callable[[Row], str]) -> str:
    return pivot(
        rows, "Bits", lambda row: marked(row["signature"], row), lambda row: str(row["bits"]), cell
    )


def paper_sizes(results: Row) -> str:
    keys = ("signing_key_bytes", "verifying_key_bytes", "added_bytes")
    rows = [row for row in results["signatures"] if row["bits"] in (512, 1024, 2048, 3072)]
    return by_modulus(rows, lambda row: " / ".join(f"{row[key]:,.0f}" for key in keys))


def paper_times(results: Row) -> str:
    return by_modulus(results["signatures"], times)


def paper_flows(results: Row) -> str:
    return by_modulus(results["flows"], rates)


TABLES = {
    make.__name__: make
    for make in (
        *(machine, fastest, targets, sizes, blocks, schemes, workloads, effs, hors),
        *(paper_rates, paper_delay, paper_speedups, paper_levels),
        *(paper_sizes, paper_times, paper_flows),
    )
}


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    page = Path(sys.argv[1])
    results: Row = {}

    def refill(match: re.Match[str]) -> str:
        try:
            return f"{match[1]}\n{TABLES[match[2]](results)}\n\n{match[3]}"
        except KeyError as missing:
            sys.exit(f"{page}: the table '{match[2]}' needs {missing}, which the results lack")

    try:
        for path in sys.argv[2:]:
            results |= json.loads(Path(path).read_text())
        page.write_text(BLOCK.sub(refill, page.read_text()))
    except (OSError, json.JSONDecodeError) as error:
        sys.exit(f"{error}. `make bench` and `make tables` write the results.")


if __name__ == "__main__":
    main()
