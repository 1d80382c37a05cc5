"""The weights of `Features`, written by `python -m benchmarks.judged FOLDER --fit`.

They are fitted on people's judgments in EVOUNA (Wang et al., 2023), NQ301 (Kamalloo et al., 2023) and Answer
Equivalence (Bulian et al., 2022).
"""

WEIGHTS = (
    -0.17,  # bias
    0.39,  # recall
    1.94,  # precision
    0.58,  # adds_nothing
    1.13,  # is_sentence
    0.0,  # has_last_word
    0.59,  # has_two_words
    0.12,  # gold_is_name
    -0.47,  # replaces_word
    -0.7,  # replaces_in_name
    -0.27,  # has_number
    -0.21,  # lacks_number
)
