"""The weights of `Features`, written by `python -m benchmarks.judged FOLDER --fit`.

They are fitted on people's judgments in EVOUNA (Wang et al., 2023), NQ301 (Kamalloo et al., 2023) and Answer
Equivalence (Bulian et al., 2022).
"""

WEIGHTS = (
    0.14,  # bias
    0.26,  # recall
    0.83,  # recall_anywhere
    1.31,  # precision
    0.62,  # adds_nothing
    0.9,  # is_sentence
    0.47,  # has_two_words
    -0.8,  # replaces_word
    -0.81,  # log_golds
)
