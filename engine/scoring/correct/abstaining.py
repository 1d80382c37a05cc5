"""Whether a reply says that it has no answer."""

import re

from .words import fold

_SOURCE = r"(?:text|passages?|context|documents?|article|paragraph|excerpt|story|sources?|information|question|it|this)"
_TELL = r"(?:say|state|mention|specify|provide|contain|give|include|tell|indicate|answer|address|discuss|offer|name)"
_TOLD = r"(?:stated|mentioned|specified|provided|given|found|included|indicated|addressed|discussed|available|known)"
_WHOLE = re.compile(
    r"(?:(?:the )?answer (?:is )?|(?:it|that|this) is |sorry )?(?:unanswerable|unknown|unclear|none|null|n a|idk"
    rf"|no ?answer(?: found)?|cannotanswer|answernotfound|no idea|not (?:{_TOLD}|sure|applicable|answerable)"
    r"|do not know|unbekannt|desconocido|inconnu|неизвестно|未知|不明|不详)"
)
_PHRASE = re.compile(
    rf"\b(?:{_SOURCE} (?:\w+ ){{0,2}}(?:(?:does|do|did) not|never) (?:\w+ly )?{_TELL}|{_SOURCE} says nothing"
    rf"|not (?:\w+ly )?(?:{_TOLD} |clear |present )?(?:anywhere )?(?:in|from|by) (?:the|this) (?:\w+ )?{_SOURCE}"
    r"|(?:is|are) not (?:\w+ly )?(?:stated|mentioned|specified)"
    r"|(?:answer|information) is not (?:available|provided|given)"
    r"|i (?:\w+ )?(?:(?:do|could|can|did) not|am unable to|(?:am|was) not able to) (?:know|find|answer|tell|say|see"
    r"|determine|have (?:\w+ ){0,2}(?:information|context|access|answer))|i am not (?:sure|certain)|i have no idea"
    r"|(?:can not be|(?:unable|impossible|not possible|no way) to|can not) (?:answer|determine)d?(?:ed)?"
    r"|(?:no|not enough|insufficient) (?:\w+ )?(?:information|mention)|is no answer|is unanswerable"
    r"|weiss (?:es )?nicht|keine (?:antwort|angaben?|informationen?)|nicht (?:erwahnt|genannt|angegeben|beantwort\w+)"
    r"|no (?:lo se|se menciona|lo dice|dice|menciona|hay respuesta|hay informacion)|sin respuesta"
    r"|ne (?:sais|(?:le )?(?:dit|precise|mentionne)) pas|pas de reponse|non lo so|nao sei|khong (?:biet|de cap)"
    r"|не знаю|нет (?:ответа|информации)|не (?:указано|сказано|говорится)|لا اعرف|لا توجد اجابة)\b"
    r"|不知道|无法(?:回答|确定)|(?:没有|未)(?:提到|提及|说明|答案|相关信息)|わかりません|分かりません|記載されていません"
    r"|모르겠|모릅니다|알 수 없|ไม่ทราบ|ไม่มีคําตอบ|ไม่ได้ระบุ|पता नहीं|नहीं पता"
)
_GUESS = re.compile(r"\b(?:but|however)\b.{0,80}?\b(?:probably|likely|guess|believe|think|(?:answer|it) is(?! not))\b")
_BETWEEN_WORDS = re.compile(r"[\s!-/:-@\[-`{-~“”«»]+")


def abstains_in_words(reply: str) -> bool:
    """A reply that goes on to guess does not abstain."""
    text = fold(reply).casefold().replace("can't", "cannot").replace("cannot ", "can not ").replace("n't", " not")
    text = _BETWEEN_WORDS.sub(" ", text.replace("'m ", " am ").replace("it's ", "it is ")).strip()
    return not text or bool(_WHOLE.fullmatch(text) or (_PHRASE.search(text) and not _GUESS.search(text)))
