"""Runs every timing benchmark: python -m benchmarks.

With `statistics`, it runs the simulation studies instead.
"""

import sys
from importlib import import_module

TIMINGS = ("peers", "features", "service", "service_sharing", "files", "exports")
STATISTICS = (
    "default",
    "coverage",
    "rejections",
    "missing",
    "small_samples",
    "interactions",
    "invariance",
    "levels",
)

if sys.argv[1:] not in ([], ["statistics"]):
    sys.exit(__doc__)
chosen = STATISTICS if sys.argv[1:] else TIMINGS
del sys.argv[1:]
for name in chosen:
    print(f"\n# benchmarks.{name}", flush=True)
    import_module(f"benchmarks.{name}").main()
