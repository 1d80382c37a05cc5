"""The weights of `Features`, written by `python -m benchmarks.judged FOLDER --fit`.

They are fitted on people's judgments in EVOUNA (Wang et al., 2023), NQ301 (Kamalloo et al., 2023) and Answer
Equivalence (Bulian et al., 2022).
"""

WEIGHTS = (
    0.34,  # bias
    0.14,  # recall
    0.74,  # recall_anywhere
    1.14,  # precision
    0.69,  # adds_nothing
    0.89,  # is_sentence
    0.5,  # has_two_words
    -0.86,  # replaces_word
    -0.83,  # log_golds
)
