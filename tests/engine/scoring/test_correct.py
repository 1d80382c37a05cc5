"""The rules of `correct` on model-written pairs."""

import random
import string
import unicodedata

import pytest

from qaeval.engine.scoring.correct import judge_by_rules, verdicts
from qaeval.engine.scoring.correct.matching import Features
from qaeval.engine.scoring.correct.weights import WEIGHTS
from qaeval.engine.scoring.correct.words import words

WHO, WHERE, WHAT = "Who wrote the novel Emma?", "Where is the depot?", "What does the shop sell?"
WHEN, HOW_MANY = "When did the bridge open?", "How many rooms does the inn have?"
OLDER, FREE = "Which city is older, Orby or Lindau?", "Is the museum free on Sundays?"
STORY = (
    "The firm began in Orby in 1907, when Anna Lindau bought a mill on the river and hired six weavers. "
    "After a fire in 1931 the main depot of the firm was moved to Lyon, close to the railway and the old silk markets. "
    "Its offices stayed in Paris, and its shops opened in Nice, Metz and Lille. "
    "Today it sells linen to hotels in twelve countries, and it still belongs to the family that founded it."
)


@pytest.mark.parametrize(
    ("rows", "score"),
    [
        pytest.param([("1.5", "15"), ("-5", "5"), ("12.0", "12")], 33.33, id="numbers"),
        pytest.param([("A", "A"), ("A", ""), ("B", "B")], 66.67, id="gold A"),
        pytest.param(
            [("captain's room", "captain’s room"), ("Blue Heron", "“Blue Heron”"), ("5-10", "5–10")], 100, id="curly"
        ),
        pytest.param(
            [("São Paulo", unicodedata.normalize("NFD", "São Paulo")), ("O'Brien", "O’Brien")], 100, id="accents"
        ),
        pytest.param([("true", "Yes"), ("false", "No"), ("True", "yes."), ("False", "no")], 100, id="booleans"),
    ],
)
def test_answers_that_exact_match_gets_wrong(rows, score):
    right = sum(judge_by_rules("Which is it?", [gold], prediction).correct for gold, prediction in rows)
    assert round(100 * right / len(rows), 2) == score


RIGHT = [
    ("What did Spain win in 2010?", "the 2010 World Cup", "the World Cup"),
    (WHO, "Jane Austen", "The novel Emma was written by Jane Austen in 1815."),
    (WHO, "Jane Austen", "Austen"),
    (WHO, "Jane Austen", "J. Austen"),
    (WHO, "Jane Austen", "**Jane Austen**[1]"),
    (WHO, "Jane Austen", "It was written byJane Austenin the year that the war came to an end."),
    (WHO, "Jane Austen", "Jane Austen, not Emily Brontë."),
    (WHO, "Jane Austen", "It was not Emily Brontë, but Jane Austen."),
    (WHO, "Jane Austen", "Not Emily Brontë but Jane Austen"),
    (WHO, "Jane Austen", "None other than Jane Austen."),
    (WHO, "Jane Austen", "Jane Austen, an English novelist, who also wrote Persuasion."),
    (WHO, "Jane Austen", "Jane Austen, who was not famous then."),
    (WHO, "Jane Austen", "The text does not say, but it was Jane Austen."),
    (WHO, "Jane Austen", "Jane Austen.\n\nShe published it in 1815, and it sold well."),
    (WHO, "William Henry Gates", "Bill Gates"),
    (WHO, "B. R. Ambedkar", "Dr. B.R. Ambedkar"),
    (WHO, "Barack Obama", "President Obama"),
    (WHO, "Samudragupta", "Samudra Gupta"),
    (WHO, "Henry VIII", "King Henry the 8th"),
    (WHO, "The Who", "It was The Who."),
    (WHERE, "Łódź", "lodz"),
    (WHERE, "Morocco", "It is Moroccan."),
    (WHERE, "the United States", "in the U.S."),
    (WHERE, "Orlando", "Orlando, Florida, United States"),
    (WHERE, "Lyon", "The depot is in Lyon, France, near the river."),
    (WHERE, "Federal Bureau of Investigation", "the FBI"),
    (WHERE, "FBI", "the Federal Bureau of Investigation"),
    (WHAT, "adenosine triphosphate (ATP)", "ATP"),
    (WHAT, "batteries", "a battery"),
    (WHAT, "vitamin A", "vitamin a"),
    (WHAT, "A", "The answer is A."),
    (WHAT, "salt, pepper and oil", "oil, salt and pepper"),
    (WHAT, "plant hormones", "The shop sells plant hormones or phytohormones."),
    (WHAT, "not guilty", "He was found not guilty."),
    (WHAT, "+", " + "),
    (WHAT, "unknown", "Unknown."),
    (WHEN, "March 5, 2015", "5 March 2015"),
    (WHEN, "March 5, 2015", "2015-03-05"),
    (WHEN, "March 5, 2015", "in 2015"),
    (WHEN, "1979–80", "1979-1980"),
    (WHEN, "the 1930s", "1936"),
    (WHEN, "18th century", "the eighteenth century"),
    (HOW_MANY, "21", "twenty-one"),
    (HOW_MANY, "1,500,000", "1.5 million"),
    (HOW_MANY, "250", "two hundred and fifty"),
    (HOW_MANY, "-40", "minus 40"),
    (HOW_MANY, "-40", "−40 degrees"),
    (HOW_MANY, "0.5", ".50"),
    (HOW_MANY, "20%", "20 percent"),
    (HOW_MANY, "20%", "20"),
    (HOW_MANY, "5 km", "five kilometres"),
    (HOW_MANY, "0", "None"),
    (HOW_MANY, "2500", "two thousand five hundred"),
    (WHEN, "1889", "In 1889, by the mayor, with a band."),
    (WHEN, "1889", '{"answer": "1889", "confidence": 0.9, "source": "page"}'),
    (HOW_MANY, "18", "18 or more"),
    (HOW_MANY, "10-12 years", "11 years"),
    (OLDER, "Lindau", "Lindau is older than Orby."),
    (FREE, "yes", "Yes, it is free."),
    (FREE, "yes", "The museum is free on Sundays."),
    (FREE, "no", "The museum is not free on Sundays."),
    (FREE, "false", "The answer is no."),
    ("Which of them is not a fruit?", "carrot", "The one that is not a fruit is the carrot."),
]
WRONG = [
    ("Where is parcel 2?", "Dock 2", "Dock 1", verdicts.CLASHES),
    ("Where is parcel 2?", "Dock 2", "Parcel 2 is at dock 7.", verdicts.CLASHES),
    ("What did Spain win in 2010?", "the 2010 World Cup", "the 2014 World Cup", verdicts.CLASHES),
    (WHO, "Jane Austen", "", verdicts.ABSTAINS),
    (WHO, "Jane Austen", "The text does not say.", verdicts.ABSTAINS),
    (WHO, "Jane Austen", "The passage does not say whether it was Jane Austen.", verdicts.ABSTAINS),
    (WHO, "Jane Austen", "Emily Brontë", verdicts.DIFFERS),
    (WHO, "Jane Austen", "Cassandra Austen", verdicts.CLASHES),
    (WHO, "Jane Austen", "Emma was written by Jane Eyre.", verdicts.CLASHES),
    (WHO, "Jane Austen", "not Jane Austen", verdicts.DENIES),
    (WHO, "Jane Austen", "No, it wasn't Jane Austen.", verdicts.DENIES),
    (WHO, "Jane Austen", "Emily Brontë, not Jane Austen", verdicts.DENIES),
    (WHO, "Jane Austen", "I don't think that Jane Austen wrote it.", verdicts.DENIES),
    (WHO, "Jane Austen", "Emma was not written by Jane Austen.", verdicts.DENIES),
    (WHO, "Jane Austen", "Jane Austen did not write the novel.", verdicts.DENIES),
    (WHO, "Jane Austen", "Anyone but Jane Austen", verdicts.DENIES),
    (WHO, "Jane Austen", "Jane Austen is the wrong answer.", verdicts.DENIES),
    (WHO, "Jane Austen", "Jane Austen or Mary Shelley", verdicts.LISTS),
    (WHO, "Jane Austen", "Jane Austen / Mary Shelley / George Eliot", verdicts.LISTS),
    (WHO, "Jane Austen", "Mary Shelley, Jane Austen and George Eliot", verdicts.LISTS),
    (WHO, "Jane Austen", "1. Mary Shelley\n2. George Eliot\n3. Jane Austen", verdicts.LISTS),
    (WHO, "Jane Austen", "The novel Emma was written by Jane Austen, Mary Shelley or George Eliot.", verdicts.LISTS),
    (WHO, "Jane Austen", "The novel Emma was written by Mary Shelley, Jane Austen, George Eliot.", verdicts.LISTS),
    (WHO, "Emma Woodhouse", WHO, verdicts.REPEATS),
    (WHO, "Henry VIII", "Henry VII", verdicts.CLASHES),
    (WHO, "The Who", "a man who sang", verdicts.DIFFERS),
    (WHO, "Paul", "Paula", verdicts.DIFFERS),
    (WHERE, "New Jersey", "New", verdicts.DIFFERS),
    (WHERE, "New Jersey", "New York", verdicts.CLASHES),
    (WHERE, "Mexico", "New Mexico", verdicts.CLASHES),
    (WHERE, "West Virginia", "Virginia", verdicts.DIFFERS),
    (WHERE, "South Korea", "North Korea", verdicts.CLASHES),
    (WHERE, "Bank of England", "Bank of France", verdicts.CLASHES),
    (WHERE, "Austria", "Australia", verdicts.DIFFERS),
    (WHERE, "Niger", "Nigeria", verdicts.DIFFERS),
    (WHERE, "Iceland", "Ireland", verdicts.DIFFERS),
    (WHAT, "red wine", "white wine", verdicts.CLASHES),
    (WHAT, "olive oil", "motor oil", verdicts.CLASHES),
    (WHAT, "sodium nitrate", "sodium chloride", verdicts.CLASHES),
    (WHAT, "vitamin A", "vitamin C", verdicts.CLASHES),
    (WHAT, "A", "It is a B.", verdicts.DIFFERS),
    (WHAT, "C++", "C#", verdicts.DIFFERS),
    (WHAT, "not guilty", "guilty", verdicts.DENIES),
    (WHAT, "renewable", "non-renewable", verdicts.DENIES),
    (WHEN, "March 5, 2015", "March 5, 2016", verdicts.CLASHES),
    (WHEN, "March 5, 2015", "April 5, 2015", verdicts.CLASHES),
    (WHEN, "March 5, 2015", "March 6, 2015", verdicts.CLASHES),
    (WHEN, "500 BC", "500 AD", verdicts.CLASHES),
    (WHEN, "before 1900", "after 1900", verdicts.CLASHES),
    (WHEN, "1971", "19711", verdicts.DIFFERS),
    (HOW_MANY, "-40", "40", verdicts.DIFFERS),
    (HOW_MANY, "40", "-40", verdicts.DIFFERS),
    (HOW_MANY, "5", "5 million", verdicts.DIFFERS),
    (HOW_MANY, "5", "2.5", verdicts.DIFFERS),
    (HOW_MANY, "5 km", "5 miles", verdicts.CLASHES),
    (HOW_MANY, "12 beds", "14 beds", verdicts.CLASHES),
    (HOW_MANY, "12", "11, 12, 13", verdicts.LISTS),
    (HOW_MANY, "12", "11 12 13", verdicts.LISTS),
    (WHEN, "1889", "1889, 1930", verdicts.LISTS),
    (WHEN, "3:30 pm", "3:30 am", verdicts.CLASHES),
    (WHEN, "May", "It may be June.", verdicts.DIFFERS),
    (WHO, "Will Smith", "John Smith", verdicts.CLASHES),
    (WHAT, "the Treaty of Versailles", "a treaty on fishing", verdicts.DIFFERS),
    (WHAT, "seed that the farmers sow in spring", "spring water and bread", verdicts.DIFFERS),
    (WHAT, "salt, pepper, oil and rice", "salt", verdicts.DIFFERS),
    (HOW_MANY, "3-1", "1-3", verdicts.CLASHES),
    (OLDER, "Lindau", "Orby is older than Lindau.", verdicts.DIFFERS),
    (OLDER, "Lindau", "Orby or Lindau", verdicts.LISTS),
    (OLDER, "Lindau", OLDER, verdicts.REPEATS),
    (FREE, "yes", "No, it is not.", verdicts.DIFFERS),
    (FREE, "yes", "yes or no", verdicts.DIFFERS),
    (FREE, "yes", "not yes", verdicts.DIFFERS),
    (FREE, "yes", FREE, verdicts.REPEATS),
    (FREE, "no", "No idea.", verdicts.ABSTAINS),
]


@pytest.mark.parametrize(("question", "gold", "prediction"), RIGHT)
def test_right(question, gold, prediction):
    assert judge_by_rules(question, [gold], prediction).correct


@pytest.mark.parametrize(("question", "gold", "prediction", "verdict"), WRONG)
def test_wrong(question, gold, prediction, verdict):
    assert judge_by_rules(question, [gold], prediction) == verdict


@pytest.mark.parametrize("context", ["-", "n/a", "No context is given for this question, sadly."])
def test_a_context_without_the_answer_changes_nothing(context):
    for question, gold, prediction, *_ in RIGHT + WRONG:
        assert judge_by_rules(question, [gold], prediction, context) == judge_by_rules(question, [gold], prediction)


def test_several_gold_answers_may_be_listed():
    assert judge_by_rules(WHAT, ["salt", "oil", "rice"], "salt, oil, rice").correct


@pytest.mark.parametrize("prediction", ["Moroccan", "Moravian"])
def test_each_of_two_gold_answers_that_begin_alike_has_its_related_words(prediction):
    assert judge_by_rules(WHERE, ["Morocco", "Moravia"], prediction).correct


def test_an_alias_that_the_question_holds_is_not_given_by_restating_it():
    question, golds = "Which card is called the curse of Scotland?", ["nine of diamonds", "curse of Scotland"]
    assert not judge_by_rules(question, golds, "The card that is called the curse of Scotland is the ace.").correct
    assert judge_by_rules(question, golds, "The card called the curse of Scotland is the nine of diamonds.").correct


@pytest.mark.parametrize(
    ("prediction", "verdict"),
    [
        (STORY, verdicts.COPIES),
        (f'The text says: "{STORY}"', verdicts.COPIES),
        (STORY[:190], verdicts.COPIES),
        (STORY[60:290], verdicts.COPIES),
        ("Lyon, Orby, Paris", verdicts.LISTS),
        ("Lyon and Paris", verdicts.LISTS),
        ("Orby Paris Lyon Nice Metz Lille", verdicts.LISTS),
        ("moved to Lyon, close to the railway", verdicts.HOLDS),
        (STORY.split(". ")[1], verdicts.HOLDS),
        (f'It is in Lyon. The text says: "{STORY[60:290]}"', verdicts.HOLDS),
    ],
)
def test_with_a_context(prediction, verdict):
    assert judge_by_rules("Where is the main depot of the firm?", ["Lyon"], prediction, STORY) == verdict


def test_a_series_that_the_context_itself_has_is_no_list_of_guesses():
    assert judge_by_rules("Where did a shop open?", ["Metz"], "Nice, Metz and Lille", STORY).correct


def test_a_context_of_one_sentence():
    question, context = "Who directed Blue Heron?", "Blue Heron is a 1950 film directed by Anna Lindau."
    assert judge_by_rules(question, ["Anna Lindau"], context, context) == verdicts.COPIES
    assert judge_by_rules(question, ["Anna Lindau"], "Blue Heron was directed by Anna Lindau.", context).correct


@pytest.mark.parametrize(
    ("prediction", "abstains"),
    [
        ("", True),
        ("**Unanswerable**", True),
        ("N/A", True),
        ("The text does not say.", True),
        ("I'm sorry, but the passage doesn’t mention who owns it.", True),
        ("I don't know", True),
        ("That cannot be determined from the context.", True),
        ("There is not enough information to answer.", True),
        ("Das wird im Text nicht erwähnt.", True),
        ("文中没有提到。", True),
        ("Anna Lindau", False),
        ("He did not say a word", False),
        ("the unknown soldier", False),
        ("The text does not say, but it is probably Anna Lindau.", False),
    ],
)
def test_unanswerable(prediction, abstains):
    assert judge_by_rules("Who owns the bakery?", [], prediction).correct == abstains
    assert not abstains or judge_by_rules("Who owns the bakery?", ["Mary Orby"], prediction) == verdicts.ABSTAINS


LANGUAGES = [
    (
        "zh",
        "仓库在哪里？",
        "上海市浦东新区",
        "仓库位于上海市浦东新区。",
        ["北京市朝阳区", "不是上海市浦东新区", "北京、上海市浦东新区、广州"],
    ),
    ("zh", "退货期限是多久？", "三十天", "30天。", ["十三天", "三十天或六十天"]),
    (
        "ja",
        "倉庫はどこにありますか？",
        "大阪市北区",
        "大阪市北区にあります。",
        ["東京都港区", "大阪市北区ではありません"],
    ),
    ("ko", "창고는 어디에 있습니까?", "부산", "창고는 부산에 있습니다.", ["서울", "부산 또는 서울"]),
    ("th", "คลังสินค้าอยู่ที่ไหน", "เชียงใหม่", "อยู่ที่เชียงใหม่", ["เชียงราย", "ไม่ใช่เชียงใหม่"]),
    ("ar", "أين المستودع؟", "القاهرة", "المستودع بالقاهرة.", ["الرياض", "القاهرة أو الرياض"]),
    ("hi", "गोदाम कहाँ है?", "दिल्ली", "गोदाम दिल्ली में है।", ["मुंबई", "दिल्ली या मुंबई"]),
    ("ru", "Где склад?", "Москва", "Склад в Москве.", ["Казань", "не в Москве"]),
    ("de", "Wo ist das Lager?", "München", "Das Lager ist in München.", ["nicht München", "München oder Köln"]),
    ("es", "¿Dónde está el almacén?", "el puerto", "Está en un puerto.", ["el mercado", "no es el puerto"]),
]


@pytest.mark.parametrize(("language", "question", "gold", "right", "wrong"), LANGUAGES)
def test_languages(language, question, gold, right, wrong):
    for code in (language,) if language == "es" else (language, None):
        assert judge_by_rules(question, [gold], right, language=code).correct
        assert [text for text in wrong if judge_by_rules(question, [gold], text, language=code).correct] == []


def test_a_language_decides_what_a_point_in_a_number_means():
    assert judge_by_rules("Wie viele?", ["1.500"], "1500", language="de").correct
    assert judge_by_rules("Wie viele?", ["1,5"], "1.5", language="de").correct
    assert not judge_by_rules("How many?", ["1.500"], "1500").correct


def test_numbers_are_right_only_if_equal():
    rng = random.Random(0)
    for _ in range(500):
        one = rng.choice([-1, 1]) * rng.randrange(1, 10 ** rng.randrange(1, 8)) / rng.choice([1, 10, 100])
        other = rng.choice([one, -one, one * 10, one + 1])
        verdict = judge_by_rules(HOW_MANY, [f"{one:.2f}"], rng.choice(["{:,.2f}", "It has {:.3f}."]).format(other))
        assert verdict.correct == (one == other), (one, other)


def test_a_name_is_right_in_a_sentence_and_wrong_in_a_list_or_denied():
    rng = random.Random(0)
    for _ in range(200):
        names = [" ".join("".join(rng.choices("bdgklmprtuo", k=7)).title() for _ in range(2)) for _ in range(5)]
        gold = rng.choice(names)
        assert judge_by_rules(WHO, [gold], f"I think that {gold.upper()} wrote it.").correct
        assert judge_by_rules(WHO, [gold], f"It is not {gold}.") == verdicts.DENIES
        assert judge_by_rules(WHO, [gold], rng.choice([", ", "; ", " or ", "\n", "\n* "]).join(names)) == verdicts.LISTS


def test_any_text_gets_one_of_the_verdicts():
    known = {value for value in vars(verdicts).values() if isinstance(value, verdicts.Verdict)}
    spaced = "a A I or and not no yes minus one twenty hundred million the is Lyon 1990s 1,5 0 -0 ٣ ² 万 三 İ ß ﬁ … ¶"
    pieces = [*spaced.split(), *string.punctuation, "9" * 5000, "\n", "\ud800", "\0", "ไม่", "U.S.", "n't", "2001-02-03"]
    rng = random.Random(0)

    def text():
        return rng.choice([" ", " ", ""]).join(rng.choices(pieces, k=rng.choice([0, 1, 2, 4, 9])))

    for _ in range(3000):
        question, gold, language = text(), text(), rng.choice([None, "en", "de", "zh"])
        prediction = f"{text()} {rng.choice([gold, question, ''])} {text()}"
        assert judge_by_rules(question, [gold, text()], prediction, f"{text()} {gold} {text()}", language) in known


def test_twenty_thousand_distinct_words():
    rng = random.Random(0)
    many = ["".join(rng.choices(string.ascii_lowercase, k=9)) for _ in range(20_000)]
    assert judge_by_rules(WHAT, [" ".join(many)], " ".join(reversed(many))).correct
    assert judge_by_rules(WHAT, [many[9_000]], ", ".join(many), " ".join(many)) == verdicts.COPIES


def test_words():
    assert words("The 2nd café’s ¥1,200.50, isn't it?") == ["the", "2", "CAF", "1200.5", ",", "is", "not", "it"]


def test_each_feature_has_a_weight():
    assert len(WEIGHTS) == len(Features._fields)
