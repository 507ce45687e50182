"""Timings. Run each as `python -m benchmarks.NAME` from the top of the checkout."""

import os

# Some machines set these, which hold BLAS to an older kernel. It reads them when NumPy loads it.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
