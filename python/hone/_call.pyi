from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Runner:
    """Runs a HoneModel, with a context for each thread that is inside it."""

    def __init__(
        self,
        code: object,
        address: int,
        names: tuple[str, ...],
        dtypes: tuple[np.dtype[Any], ...],
        error: type[Exception],
        threads: int,
        no_spin: bool,
        seed: int,
        gpu: int,
        /,
    ) -> None:
        """`code` keeps the library loaded. `names` and `dtypes` are of inputs, then outputs."""

    def run(
        self,
        feed: Mapping[str, Any],
        provide: Callable[[int, tuple[int, ...] | None], NDArray[Any] | None] = ...,
        /,
    ) -> list[NDArray[Any]] | None:
        """The outputs, or None unless the feed is a dict of arrays that fit as they are.

        `provide` gives each output's array for its shape, or None where data decide that.
        """

    def handle(self) -> int:
        """The address of the HoneContext, where one thread at a time has used the runner."""
