"""The result of inference, whichever method gave it."""

from typing import NamedTuple

import numpy as np


class Posteriors(NamedTuple):
    """A row for each row of evidence. The targets' states stand side by side, a joint target's last variable fastest.

    Where the evidence is impossible, `log_evidence` is -inf and `p` and `variance` are 0.
    """

    p: np.ndarray  # float64 (rows, states of all targets)
    variance: np.ndarray  # the same shape; no columns where variances were not asked for
    log_evidence: np.ndarray  # float64 (rows,)

    def take(self, rows: np.ndarray | slice) -> "Posteriors":
        return Posteriors(self.p[rows], self.variance[rows], self.log_evidence[rows])
