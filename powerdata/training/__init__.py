"""Training, scoring and using the reference models."""

import os

# OpenMP threads spin for milliseconds after each operation, which stalls training many times over as soon as another
# process wants a core. The runtimes read these settings once, so they come before torch is imported.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
os.environ.setdefault("KMP_BLOCKTIME", "0")
