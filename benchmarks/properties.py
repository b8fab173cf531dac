"""The test suite's property tests, at length. Name some of them, or none for all."""

import os
import random
import sys
import traceback
import warnings
from argparse import ArgumentParser
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory


def parity(seed):
    from tests.differential import compare

    return ["agreed", *compare(seed)]


def sizes(seed):
    from tests.checker.brute_force import compare

    return ["agreed" if compare(seed) else "not comparable"]


def tiles(seed):
    from tests.prediction.exactness import compare

    with TemporaryDirectory() as folder:
        return ["agreed" if compare(seed, Path(folder)) else "not cut into tiles"]


def damage(seed):
    from tests.language.test_limits import check_survives, mutated

    check_survives(mutated(random.Random(seed)))
    return ["reported"]


DRAWS = {parity: 2000, sizes: 3000, tiles: 1500, damage: 4000}


def attempt(test, seed):
    warnings.simplefilter("ignore")
    try:
        return test(seed)
    except Exception:
        print(f"{test.__name__}, seed {seed}:", traceback.format_exc(limit=-2)[-600:], flush=True)
        return ["FAILED"]


def run(test, seeds, processes):
    """Counts the words that the test returns. A crash of a worker raises."""
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        results = pool.map(partial(attempt, test), seeds, chunksize=max(len(seeds) // 20, 1))
        return Counter(word for words in results for word in words)


def main(arguments=None):
    tests = {test.__name__: test for test in DRAWS}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="|".join(tests))
    parser.add_argument("--seeds", nargs=2, type=int, metavar=("START", "STOP"))
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args(arguments)
    for name in options.names:
        if name not in tests:
            parser.error(f"there is no test `{name}`")
    if options.seeds and not range(*options.seeds):
        parser.error("--seeds names no seed")
    os.environ["OMP_NUM_THREADS"] = "1"
    failures = 0
    for name in options.names or tests:
        seeds = range(*options.seeds) if options.seeds else range(DRAWS[tests[name]])
        counts = run(tests[name], seeds, options.processes)
        print(name, dict(counts), flush=True)
        failures += counts["FAILED"]
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
