"""usage: python3 -m bench [ROW]..."""

import sys

from bench import scale, search, speed

ROWS = {measure.__name__: measure for measure in [*speed.ROWS, *search.ROWS, *scale.ROWS]}

if unknown := [name for name in sys.argv[1:] if name not in ROWS]:
    sys.exit(f"there is no row '{unknown[0]}'; the rows are {', '.join(ROWS)}")
print("| Work | rdmasim | Baseline | Ratio | Target | |\n|---|---|---|---|---|---|", flush=True)
for name in sys.argv[1:] or ROWS:
    ROWS[name]()
