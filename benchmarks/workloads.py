from dataclasses import dataclass

import numpy as np

RATE, L2, EMBEDDING_RATE = 1e-3, 1e-4, 0.1


@dataclass
class Batch:
    words: np.ndarray
    parents: np.ndarray
    relations: np.ndarray
    labels: np.ndarray


@dataclass
class Workload:
    kind: str
    tune_embeddings: bool
