"""Writes a benchmark's results as JSON."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from recurra.bench.results import Results, Row, mean_speedup, speedups


def write_json(results: Results, path: Path) -> None:
    report = {
        **vars(results),
        "summary": {
            title: {
                "cases": len(rows),
                "compared": len(speedups(rows)),
                "mean_speedup": mean_speedup(rows),
                "lowest_speedup": min(speedups(rows), default=None),
                "mean_speedup_by_peer": {peer: mean_speedup(rows, peer) for peer in rows[0].peers},
            }
            for title, rows in results.groups().items()
        },
        "rows": [_row(results, row) for row in results.rows],
    }
    path.write_text(json.dumps(report, indent=2, default=asdict) + "\n")


def _row(results: Results, row: Row) -> dict[str, Any]:
    return {
        "case": row.case,
        "mode": row.mode,
        "fastest_peer": row.fastest_peer,
        "speedup": row.speedup(),
        "gflops": row.gflops,
        "share_of_peak": results.share_of_peak(row),
        "plan": row.plan,
        "contenders": {
            name: {"seconds": measurement.seconds, **vars(measurement)}
            for name, measurement in results.contenders(row).items()
        },
    }
