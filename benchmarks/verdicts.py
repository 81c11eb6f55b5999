"""Measure the CPU time of ``check_dual`` on right and wrong duals, and count its verdicts.

Run from the repository: python benchmarks/verdicts.py
"""

import importlib
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

from svmqp.derivation import check_dual


def main() -> int:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "derivation"))
    duals = importlib.import_module("claimed_duals")
    groups = {"Textbook duals": duals.TEXTBOOK, "Correct rewrites": duals.REWRITES, "Wrong duals": duals.MISTAKES}
    groups["Double loops"] = duals.LOOPS
    missed, every_time = [], []
    print("| Claims | Verdicts | Median | Slowest |\n|---|---|---|---|")
    for title, claims in groups.items():
        statuses, seconds = Counter(), []
        for name, claim in claims.items():
            start = time.process_time()
            verdict = check_dual(claim.dual, claim.primal, claim.params)
            seconds.append(time.process_time() - start)
            statuses[verdict.status] += 1
            if verdict.status != ("refuted" if claims is duals.MISTAKES else claim.expected):
                missed.append(f"{name}: {verdict}")
        counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        print(f"| {title} ({len(claims)}) | {counts} | {statistics.median(seconds):.2f} s | {max(seconds):.2f} s |")
        every_time += seconds
    print(f"The median of all {len(every_time)} verdicts is {statistics.median(every_time):.2f} s.")
    print(*missed, sep="\n")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
