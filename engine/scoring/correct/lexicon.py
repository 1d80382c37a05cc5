"""The words that the rules know. Those of other languages are put into English, so that one set of rules serves all."""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _table(entries: str) -> dict[str, str]:
    """From entries such as `and=und,sowie`. In a meaning, `_` parts words."""
    pairs = (entry.split("=") for entry in entries.split())
    return {word: meaning.replace("_", " ") for meaning, words in pairs for word in words.split(",")}


def _counted(words: str, start: int = 0, step: int = 1) -> dict[str, str]:
    return {word: str(start + step * place) for place, word in enumerate(words.split())}


MARKS = _set(", ; . : ( ) ¶")  # "." ends a sentence, and "¶" a line
ARTICLES = _set("a an the")
COPULAS = _set("is are was were be been am")
NEGATIONS = _set("not no never neither nor except non")
AUXILIARIES = COPULAS | _set("has have had do does did will would can could should might must")
CLAUSE_WORDS = AUXILIARIES | _set(
    "which who whom whose that where when what why how while because since although though but however if so it he she "
    "they we you i there this these those"
)
PREPOSITIONS = _set(
    "of in on at to for from by with as into onto about than during between through per via "
    "within like such including also being having"
)
# They frame an answer, and are no part of it.
FRAME = _set(
    "answer answers question text passage context according based says said states stated mentioned given provided "
    "think believe say sure certainly definitely probably perhaps maybe possibly possible likely either following "
    "candidates options correct right actually really clearly indeed simply just course well here case true "
    "approximately around roughly nearly almost some any his her its their our your my me him them then very only "
    "both each other called known named mr mrs ms dr sir yes"
)
FUNCTION_WORDS = MARKS | ARTICLES | NEGATIONS | CLAUSE_WORDS | PREPOSITIONS | FRAME | {"and", "or"}
ABBREVIATIONS = _set("mr mrs ms dr st mt jr sr vs inc co ltd corp gen lt col sgt rev prof sen gov capt ca approx")

MONTHS = "january february march april may june july august september october november december"
UNITS = _table("""
    percent=%,pct dollar=$,usd euro=€,eur pound=£,lb,lbs,gbp kilometer=km,kilometre,kilometres meter=metre,metres
    centimeter=cm,centimetre,centimetres millimeter=mm,millimetre,millimetres mile=mi foot=ft,feet inch=inches
    kilogram=kg,kilo,kilos gram=grammes milligram=mg liter=litre,litres milliliter=ml ounce=oz ton=tonne,tonnes
    minute=min,mins hour=hr,hrs day=days week=weeks month=months year=yr,yrs yard=yd,yds bc=bce ad=ce
""")
# A word of one of these groups contradicts another of its group.
CONTRASTS = (
    MONTHS,
    " ".join(set(UNITS.values())),
    "monday tuesday wednesday thursday friday saturday sunday",
    "north south east west northern southern eastern western northeast northwest southeast southwest",
    "upper lower inner outer",
    "increase decrease",
    "more less fewer over under",
    "before after",
    "early late mid",
    "junior senior",
    "red orange yellow green blue purple pink brown black white grey",
    "male female",
    "positive negative",
)
TITLES = """
king queen prince princess lord lady duke emperor president general captain professor doctor senator governor judge
justice pope saint father uncle aunt miss chief minister actor actress singer coach officer detective colonel
"""
# Alone, they name nothing: "New" is not "New Jersey".
VAGUE = """
new old north south east west northern southern eastern western central upper lower great greater little big high low
united san santa los las el la le de del van von al mount lake river fort port cape national international royal
university city state county republic more less most many much over under before after treaty battle war bank church
"""

SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12, "dozen": 12}
HAN_DIGITS = {digit: value for value, digit in enumerate("〇一二三四五六七八九")} | {"零": 0, "两": 2}
HAN_SCALES = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8, "億": 10**8}
NUMBER_WORDS = (
    _counted("zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen")
    | _counted("seventeen eighteen nineteen", 17)
    | _counted("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
    | _counted("first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth", 1)
    | _counted("fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth", 14)
)
ENGLISH = (
    UNITS
    | _counted("ii iii iv", 2)
    | _counted("vi vii viii ix", 6)
    | _counted("xi xii xiii xiv xv xvi xvii xviii xix xx", 11)
    | {"?": ".", "!": "."}
    | {month[:3]: month for month in MONTHS.split()}
    | _table("""
    september=sept saint=st mount=mt junior=jr senior=sr and=& million=mn billion=bn 2=twice 0=none
    united_states=usa united_kingdom=uk television=tv grey=gray man=men woman=women child=children can_not=cannot,cant
    world_war_2=wwii do_not=dont
    world_war_1=wwi james=jim,jimmy william=bill,billy robert=bob,bobby richard=dick,rick
    thomas=tom,tommy michael=mike joseph=joe anthony=tony andrew=andy edward=ted,eddie elizabeth=liz charles=chuck
""")
)

# Spelled in lower case and with no accents. These hold in any text, since none is an English word.
ANY_LANGUAGE = _table("""
    not=nicht,kein,keine,nunca,nao,niet,khong,не,нет,δεν,ليس,ليست,لا,नहीं,不是,并非,没有,ไม่ใช่
    is_not=degil,degildir,ではありません,ではない,じゃない,아니다,아닙니다
    or=oder,ou,oppure,hoac,veya,или,او,या,或者,或,还是,または,もしくは,또는,혹은,หรือ
    and=und,и,και,و,और,以及,和,と,그리고,และ
    is=ist,sind,lautet,это,هو,هي,है,हैं,是,です,입니다,คือ
    of=的,の,का,की,के,من  in=في,में,в,на,在
    answer=antwort,respuesta,reponse,risposta,resposta,ответ,उत्तर,答案,答え,정답,คําตอบ
""")
_ONE_TO_TWELVE = {
    "de": "eins zwei drei vier funf sechs sieben acht neun zehn elf zwolf",
    "es": "uno dos tres cuatro cinco seis siete ocho nueve diez once doce",
    "fr": "un deux trois quatre cinq six sept huit neuf dix onze douze",
}
_FUNCTION_WORDS = {
    "de": "the=der,die,das,den,dem,des,ein,eine,einen,einem,eines,einer is=war,waren,wird,wurde,wurden of=von,vom "
    "in=im,am,auf,aus,bei to=zu,zum,zur,nach with=mit for=fur it=es,er,sie million=millionen percent=prozent",
    "es": "the=el,la,los,las,un,una,unos,unas is=es,son,era,fue,fueron of=de,del in=en to=al with=con for=por,para "
    "and=y or=o that=que million=millones",
    "fr": "the=le,la,les,l,un,une is=est,sont,etait of=de,du,des,d in=en,dans to=au,aux with=avec for=par,pour and=et "
    "not=pas that=que,qui it=c,ce,il,elle",
    "it": "the=il,lo,la,gli,le,l,un,una of=di,del,della and=e or=o not=non",
    "pt": "the=o,os,um,uma of=de,do,da in=em,no,na and=e",
    "nl": "the=de,het,een of=van and=en or=of",
    "vi": "the=cai,chiec,nhung of=cua is=la and=va",
}
BY_LANGUAGE = {
    code: _counted(_ONE_TO_TWELVE.get(code, ""), 1) | _table(words) for code, words in _FUNCTION_WORDS.items()
}
DECIMAL_COMMA = _set("de es it pt nl vi tr id da ro el")  # 1.000 is a thousand

YES = _set("yes true yeah yep correct ja si oui sim да نعم हाँ हां 是 是的 对 はい 네 예 ใช่")
NO = _set("no false nope incorrect nein non nao нет لا नहीं 不 不是 否 いいえ 아니요 아니오 ไม่ ไม่ใช่")
