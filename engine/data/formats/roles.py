"""The names that columns usually have, for each role. They are written in lower case, with only letters and digits.

A role's names stand in tiers, from the surest down. The first tier that a table has counts, and two columns of one
tier are ambiguous.
"""

from itertools import product

Tiers = tuple[str, ...]

_ID: Tiers = ("qid questionid qasid", "id uid exampleid", "queryid")
_GOLD_KINDS = "gold", "golden", "groundtruth", "gt", "expected", "correct", "true", "ideal", "reference", "target"
# These can only mean a gold answer. Each of an answer's names may also be plural, or be numbered.
ONLY_GOLD = "gold goldlabel goldtext groundtruth expected expectedresult ideal " + " ".join(
    map("".join, product(_GOLD_KINDS, ("answer", "output", "response")))
)
_MODEL_KINDS = "predicted", "pred", "model", "generated", "actual", "llm", "system", "rag", "bot", "ai"
_ONLY_PREDICTED = "prediction predictions predictiontext predicted pred modelprediction generatedtext " + " ".join(
    map("".join, product(_MODEL_KINDS, ("answer", "output", "response")))
)
_PREDICTION: Tiers = (_ONLY_PREDICTED, "output response completion generation", "answer")

_QUESTIONS: dict[str, Tiers] = {
    "question": ("question questions questiontext", "query userinput", "input", "q"),
    "context": (
        "retrievalcontext",  # deepeval's, whose `context` is what should have been retrieved
        "context contexttext contexts ctxs retrievedcontexts passage passagetext passages",
        "paragraph paragraphs document documents doc docs chunks article story text",
        "c",
    ),
    "answer": (ONLY_GOLD, "answer answertext reference target", "a"),
    "aliases": ("answeraliases aliases acceptableanswers acceptedanswers alternativeanswers alternateanswers",),
    "id": _ID,
    "set": ("subset",),
    "start": ("answerstart answersanswerstart",),
    "detected": ("detectedanswers",),
    "impossible": ("isimpossible impossible unanswerable isunanswerable",),
    "possible": ("answerable isanswerable",),
}
ROLES: dict[str, dict[str, Tiers]] = {
    "questions": _QUESTIONS,
    "log": _QUESTIONS | {"prediction": _PREDICTION},  # it comes last, so it gets no column that holds the gold
    "predictions": {"id": _ID, "prediction": (*_PREDICTION, "text")},
    "scores": {"id": _ID, "score": ("noanswerscore noanswerprobability nullodds naprob", "score")},
    "labels": {
        "id": _ID,
        "prediction": (_ONLY_PREDICTED,),
        "correct": ("correct iscorrect",),
        "set": ("set subset",),
        "audit": ("audit",),
    },
}
