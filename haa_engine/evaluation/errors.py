"""Errors of an evaluation. Most reject an input that would make unprotected photos look protected."""

from ..runtime.errors import HaaError, InvalidArgumentError


class InvalidEditError(InvalidArgumentError):
    """An edit is malformed, or does not apply to these photos or this attack."""


class MissingJudgeError(InvalidArgumentError):
    """The attack requires a face recognizer, and none is configured."""


class PairingError(HaaError):
    """The two sets are not the same photos. `details["unpaired"]` lists the photos without a partner."""


class UnchangedPhotosError(HaaError):
    """Some photos are identical in the clean and the protected set. `details["photos"]` names them."""


class ReversedSetsError(HaaError):
    """The records show that some photos belong to the other set. `details["photos"]` names them."""


class IncomparableAttacksError(HaaError):
    """Two attacks differ in more than the protection. `details` names the `settings` or the `photos` that differ."""


class MultipleIdentitiesError(HaaError):
    """Some photos show only other people than the main one. `details["photos"]` names them."""


class NoReferenceFaceError(HaaError):
    """No face was detected in any reference photo."""


class NonFiniteMetricError(HaaError):
    """A metric is NaN or infinite."""
