"""The kernel that sums numbers by level, four at a time. Importing this module loads numba."""

from tildefit.matrix.lanes import add_four
from tildefit.runtime.arrays import Codes, Floats
from tildefit.runtime.compilation import kernel


@kernel
def add_dense_sums(codes: Codes, weights: Floats, dense: Floats, out: Floats) -> None:
    """out[a] += weights[codes == a] @ [1, denseᵀ][codes == a], and rubbish in any more columns.

    `out` is a multiple of 4 wide. A scatter costs as much for four neighbours as for one.
    """
    last = len(dense) - 1
    for j in range(0, out.shape[1], 4):
        a, b = dense[max(j - 1, 0)], dense[min(j, last)]
        c, d = dense[min(j + 1, last)], dense[min(j + 2, last)]
        for i in range(len(codes)):
            add_four(out, codes[i], j, weights[i], (a[i] if j else 1.0, b[i], c[i], d[i]))
