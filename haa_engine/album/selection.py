"""Deciding which faces to protect, from reference photos. Every doubt is resolved towards protection."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from ..images.geometry import Box
from ..models.face.clustering import cluster_embeddings
from ..models.face.thresholds import EXEMPTION_SIMILARITY, POSSIBLE_MATCH_SIMILARITY, STRONG_MATCH_SIMILARITY
from .discovery import SourceFile
from .errors import AlbumErrorCode, SelectionError
from .outcome import FaceChoice, FaceMatch, Outcome
from .references import SelectionMode
from .scanning import PhotoScan

# The embedding of a smaller face is too noisy to rule a person in or out.
MIN_IDENTIFIABLE_PIXELS = 24
# A reference photo may have other faces in the background, up to this fraction of the largest face's height.
MAX_BACKGROUND_FACE_RATIO = 0.5
MATCH_SIMILARITIES = {SelectionMode.ONLY: STRONG_MATCH_SIMILARITY, SelectionMode.EXCEPT: EXEMPTION_SIMILARITY}


@dataclass(frozen=True)
class ReferencePerson:
    """One person of the reference photos.

    Attributes:
        name: "person 1 (anna.jpg)", after the first of the person's reference photos.
        source: That photo.
        box: The person's face in it, in pixels.
    """

    name: str
    source: SourceFile
    box: Box


def select_faces(
    scans: Sequence[PhotoScan], references: Sequence[PhotoScan], mode: SelectionMode
) -> tuple[list[PhotoScan], list[ReferencePerson]]:
    """Split each photo's faces into those to protect and those to leave untouched.

    Args:
        scans: The album.
        references: The reference photos, from `validate_reference`.
        mode: What the references select.

    Returns:
        The scans with their `faces`, `embeddings`, `untouched_faces` and `choices` set, and the people.

    Raises:
        SelectionError: A person matches no face of the album.
    """
    people, person_embeddings = _cluster_references(references)
    dimension = person_embeddings[0].shape[1]
    # A face without an embedding gets zeros, and counts as unidentifiable.
    embeddings = np.concatenate([np.zeros((0, dimension)), *(_get_embeddings(scan, dimension) for scan in scans)])
    similarities = np.stack([(embeddings @ vectors.T).max(1) for vectors in person_embeddings], axis=1)
    _require_every_person(people, similarities, MATCH_SIMILARITIES[mode])

    faces = [face for scan in scans for face in scan.faces]
    choices = [
        _choose_face(face.box, row, embedding.any(), people, mode)
        for face, row, embedding in zip(faces, similarities, embeddings, strict=True)
    ]
    if mode is SelectionMode.ONLY:
        _protect_cluster_members(choices, embeddings)
    remaining_choices = iter(choices)
    return [_apply_choices(scan, list(islice(remaining_choices, len(scan.faces)))) for scan in scans], people


def validate_reference(scan: PhotoScan | Outcome) -> PhotoScan:
    """Return the scan of a reference photo, or raise SelectionError unless it shows one main face."""
    prefix = f"The reference photo {scan.source.name}"
    if isinstance(scan, Outcome):
        raise SelectionError(
            f"{prefix} cannot be used: {scan.format_details()}",
            code=AlbumErrorCode.REFERENCE_UNUSABLE,
            photo=scan.source.name,
        )
    if not scan.embeddings:
        raise SelectionError(
            f"{prefix} shows no face that the detector finds. Use a clear portrait.",
            code=AlbumErrorCode.REFERENCE_WITHOUT_FACE,
            photo=scan.source.name,
        )
    largest_face, *other_faces = scan.faces
    if any(face.box.height > MAX_BACKGROUND_FACE_RATIO * largest_face.box.height for face in other_faces):
        raise SelectionError(
            f"{prefix} shows {len(scan.faces)} faces. Crop it to the one person that you mean.",
            code=AlbumErrorCode.REFERENCE_AMBIGUOUS,
            photo=scan.source.name,
        )
    return scan


def _get_embeddings(scan: PhotoScan, dimension: int = 0) -> NDArray[np.float32]:
    return next(iter(scan.embeddings.values()), np.zeros((len(scan.faces), dimension), np.float32))


def _cluster_references(references: Sequence[PhotoScan]) -> tuple[list[ReferencePerson], list[NDArray[np.float32]]]:
    """Return the people, and for each the embeddings of their reference photos: (photo, dimension)."""
    embeddings = np.stack([_get_embeddings(scan)[0] for scan in references])
    indices_by_label = defaultdict(list)
    for index, label in enumerate(cluster_embeddings(embeddings)):
        indices_by_label[label].append(index)
    first_scans = [references[indices[0]] for indices in indices_by_label.values()]
    people = [
        ReferencePerson(f"person {number} ({scan.source.name})", scan.source, scan.faces[0].box)
        for number, scan in enumerate(first_scans, 1)
    ]
    return people, [embeddings[indices] for indices in indices_by_label.values()]


def _require_every_person(people: list[ReferencePerson], similarities: NDArray[np.float32], minimum: float) -> None:
    best_similarities = np.nanmax(similarities, axis=0, initial=0)
    missing = [(person, best) for person, best in zip(people, best_similarities, strict=True) if best < minimum]
    if missing:
        descriptions = ", ".join(f"{person.name} with at best {best:.2f}" for person, best in missing)
        raise SelectionError(
            f"Never found in the album, where a match needs a similarity of {minimum}: {descriptions}. "
            "Use a clearer or more recent reference photo, such as a crop from the album, or leave that one out.",
            code=AlbumErrorCode.PERSON_NOT_FOUND,
            photos=[person.source.name for person, _ in missing],
        )


def _choose_face(
    box: Box, similarities: NDArray[np.float32], has_embedding: bool, people: list[ReferencePerson], mode: SelectionMode
) -> FaceChoice:
    similarity = float(similarities.max())
    if not has_embedding or not np.isfinite(similarity) or max(box.width, box.height) < MIN_IDENTIFIABLE_PIXELS:
        return FaceChoice(box, True, FaceMatch.UNIDENTIFIABLE)
    person = people[int(similarities.argmax())].name
    if similarity >= MATCH_SIMILARITIES[mode]:
        return FaceChoice(box, mode is SelectionMode.ONLY, FaceMatch.MATCHED, person, similarity)
    if similarity >= POSSIBLE_MATCH_SIMILARITY:
        return FaceChoice(box, True, FaceMatch.DOUBTFUL, person, similarity)
    return FaceChoice(box, mode is SelectionMode.EXCEPT, FaceMatch.OTHER, None, similarity)


def _protect_cluster_members(choices: list[FaceChoice], embeddings: NDArray[np.float32]) -> None:
    """Also protect a face that is unlike the reference, but like the person's other photos in the album."""
    indices = [index for index, choice in enumerate(choices) if choice.match is not FaceMatch.UNIDENTIFIABLE]
    labels = dict(zip(indices, cluster_embeddings(embeddings[indices]), strict=True))
    people = {labels[index]: choices[index].person for index in indices if choices[index].match is FaceMatch.MATCHED}
    for index, label in labels.items():
        if label in people and not choices[index].is_chosen:
            choices[index] = replace(choices[index], is_chosen=True, match=FaceMatch.DOUBTFUL, person=people[label])


def _apply_choices(scan: PhotoScan, choices: list[FaceChoice]) -> PhotoScan:
    # A person is in a photo once, so of two faces that match the same person, one is someone else.
    match_counts = Counter(choice.person for choice in choices if choice.match is FaceMatch.MATCHED)
    choices = [
        replace(choice, is_chosen=True, match=FaceMatch.DOUBTFUL) if match_counts[choice.person] > 1 else choice
        for choice in choices
    ]
    chosen = [index for index, choice in enumerate(choices) if choice.is_chosen]
    untouched = [index for index, choice in enumerate(choices) if not choice.is_chosen]
    return replace(
        scan,
        faces=[scan.faces[index] for index in chosen],
        embeddings={digest: vectors[chosen] for digest, vectors in scan.embeddings.items() if chosen},
        untouched_faces=[scan.faces[index] for index in untouched],
        choices=[choices[index] for index in chosen + untouched],
    )
