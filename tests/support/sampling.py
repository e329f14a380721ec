import os
import random

RUN_ALL = os.environ.get("PIRX_TEST_ALL") == "1"


def sample(items, count, seed=0):
    """A seeded choice of `count` items, in their order. With PIRX_TEST_ALL=1, all of them."""
    items = list(items)
    if RUN_ALL or count >= len(items):
        return items
    return [items[index] for index in sorted(random.Random(seed).sample(range(len(items)), count))]
