"""What every ``seed=`` takes."""

import numpy as np

type Seed = int | np.random.SeedSequence | np.random.Generator | None


def as_integer(seed: Seed) -> int | None:
    """Return a seed that can be stored and used again. A generator advances, to give one."""
    if isinstance(seed, np.random.Generator | np.random.BitGenerator | np.random.SeedSequence):
        return int(np.random.default_rng(seed).integers(2**63))
    return seed
