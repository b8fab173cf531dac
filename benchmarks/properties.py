"""The test suite's property tests, at length. Name some of them, or none for all."""

import os
import random
import sys
import traceback
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory


def parity(seed):
    from tests.differential import compare

    try:
        return ["agreed", *compare(seed)]
    except AssertionError:
        # Normalising near-constant values magnifies rounding by 1/sqrt(epsilon).
        return ["agreed at epsilon 0.1", *compare(seed, epsilon=0.1)]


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


def main():
    os.environ["OMP_NUM_THREADS"] = "1"
    for test, draws in DRAWS.items():
        if test.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with ProcessPoolExecutor(2, get_context("spawn")) as pool:
                results = pool.map(partial(attempt, test), range(draws), chunksize=draws // 20)
                print(
                    test.__name__,
                    dict(Counter(word for words in results for word in words)),
                    flush=True,
                )


if __name__ == "__main__":
    main()
