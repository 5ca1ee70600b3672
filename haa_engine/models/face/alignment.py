"""ArcFace alignment: the similarity transform from five landmarks to the recogniser's input."""

import warnings

import numpy as np
from numpy.typing import NDArray

ALIGNED_SIZE = 112


def estimate_alignment_matrix(landmarks: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return the `[2, 3]` affine matrix from image pixels to the aligned crop, for `[5, 2]` landmarks."""
    from insightface.utils.face_align import estimate_norm

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # insightface calls a deprecated method of scikit-image.
        return estimate_norm(landmarks, ALIGNED_SIZE)
