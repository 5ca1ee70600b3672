"""Every threshold on the cosine similarity of face embeddings.

All are for ArcFace-style recognisers, except `DLIB_MATCH_SIMILARITY`.
"""

# Protection takes extra steps while a face is above this, in the saved pixels or after posting.
TARGET_SIMILARITY = 0.2
# Below this, recognisers do not match two faces. A verdict needs its control run to reach it.
MIN_RECOGNITION_SIMILARITY = 0.25
# Protection warns that a protected face is still recognised.
SAME_PERSON_SIMILARITY = 0.3
# A verdict counts a generated or swapped face as a successful forgery.
STRONG_MATCH_SIMILARITY = 0.4
# Two clusters of faces are one person at this mean pairwise similarity.
CLUSTER_SIMILARITY = 0.4
# A face this similar to a reference photo may be that person's, so a selection of people protects it.
POSSIBLE_MATCH_SIMILARITY = 0.2
# A face is left untouched as an excepted person's only at this similarity, since a mistake exposes someone else.
EXEMPTION_SIMILARITY = 0.6
# The match threshold of the dlib metric in experiments, on that metric's own scale.
DLIB_MATCH_SIMILARITY = 0.4
