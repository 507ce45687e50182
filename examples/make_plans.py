"""Writes `plans.jsonl`: made-up plans in the form of PostgreSQL's EXPLAIN, with made-up times."""

import json
import random
from pathlib import Path
from typing import Any

MS_A_ROW = {"Seq Scan": 2e-4, "Index Scan": 1e-3, "Sort": 5e-3, "Hash Join": 5e-4}


def step(kind: str, rows: int, *below: dict[str, Any], **more: str) -> dict[str, Any]:
    cost = round(0.02 * rows + sum(child["Total Cost"] for child in below), 2)
    node = {"Node Type": kind, "Plan Rows": rows, "Total Cost": cost, **more}
    return node | {"Plans": list(below)} if below else node


def milliseconds(node: dict[str, Any], memory: int) -> float:
    spills = node["Node Type"] == "Sort" and node["Plan Rows"] > 10 * memory
    own = MS_A_ROW[node["Node Type"]] * node["Plan Rows"] * (3 if spills else 1)
    return own + sum(milliseconds(child, memory) for child in node.get("Plans", ()))


def main() -> None:
    rng = random.Random(0)
    with Path("plans.jsonl").open("w", encoding="utf-8") as file:
        for query in range(80):
            sizes = {table: round(10 ** rng.uniform(2, 6)) for table in ("orders", "parts")}
            rows, memory = round(10 ** rng.uniform(1, 5)), rng.choice([256, 4096])
            for _ in range(3):
                scans = (
                    step(rng.choice(["Seq Scan", "Index Scan"]), size, **{"Relation Name": table})
                    for table, size in sizes.items()
                )
                plan = step("Hash Join", rows, *scans)
                plan = step("Sort", rows, plan) if rng.random() < 0.5 else plan
                ms = round(milliseconds(plan, memory) * rng.lognormvariate(0, 0.05), 3)
                row = {"query": query, "work_mem_kb": memory, "ms": ms, "plan": [{"Plan": plan}]}
                print(json.dumps(row), file=file)


if __name__ == "__main__":
    main()
