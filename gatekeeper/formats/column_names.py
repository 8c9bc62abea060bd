"""What a column's name hints at, in English and German. A hint alone decides nothing."""

import re
import unicodedata
from typing import Literal

Hint = Literal[
    "patient_id", "perhaps_patient_id", "serial", "count_or_serial", "person", "contact",
    "address", "remark", "birth", "postcode", "sex", "quasi", "sensitive", "code",
    "clinical_code", "measure", "date", "time_of_day", "day", "month",
]  # fmt: skip

_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "o"})
_ID = r"(id|nr|no|nbr|num|number|nummer|key|code|identifier|kennung|ref)"
_DAY = "day|dd|dy|tag|tt|jour|jj|dia|giorno|gg|dag|dzien"
_MONTH = "month|mm|mo|mon|monat|mois|mes|mese|maand|manad|maned|miesiac"
_YEAR = "year|yy|yyyy|yr|jahr|annee|an|ano|anno|jaar|ar|rok"
_PART = f"{_DAY}|{_MONTH}|{_YEAR}|[adfjmty]|dat[eo]?|datum|dtc?|fecha"

# A pattern matches whole words of the name. German compounds make some spaces optional.
_HINTS: dict[Hint, str] = {
    "patient_id": rf"(patient(en)?|pat|pt|subject|subj|person(en)?|participant|proband(en)?|member"
    rf"|client|teilnehmer|versicherten|nhs) ?{_ID}|mrn|pid|u?subjid|pseudonym|empi|ssn|kvnr"
    r"|medical record|^(patient|subject|proband|participant)$",
    "perhaps_patient_id": rf"(study|studien|record) ?{_ID}|^id$",
    "serial": r"id|nr|nbr|\w*nummer|key|identifier|\w*kennung|u?uid|guid|lfd|ssn|kvnr|mrn|iban"
    rf"|(case|fall|visit|encounter|episode|insurance|policy|account|accession|social security"
    rf"|passport|record|sample|order|invoice|claim|serial|row) ?{_ID}|^(index|row|unnamed.*)$",
    "count_or_serial": r"(no|num|number|ref|code)$",
    "code": r"(id|(hospital|ward|site|unit|centre|center|clinic|drug|item)id|code|type|typ"
    r"|\w*schluessel|\w*(aufnahme|entlass(ungs)?)(art|grund))$",
    "clinical_code": r"diag|\w*diagnos\w*|dx|icd|drg|ops|cpt|proc|procedure|prozedur|snomed",
    "measure": r"at|bei|since|seit|to|bis|n|num|number|anzahl|count|age|alter|years?|\w*jahr|days"
    r"|tage|time|zeit|date|\w*datum|duration|\w*dauer|delay|score|size|cost|\w*kosten|charges?"
    r"|price|weight|offset|minutes",
    "date": r"\w*date|\w*datum|dt|dob|born|geboren|birthday|geburtstag|admitted|discharged",
    "time_of_day": r"time|\w*zeit|hhmm|start|end|beginn|ende",
    "person": r"(first|last|sur|fore|given|family|middle|maiden|full|patient(en)?|pat|vor|nach|zu"
    r"|familien|geburts|doctor|physician|arzt|contact|mother s?|father s?) ?name"
    r"|^name$|initial(s|en)|next of kin|angehoerige\w*",
    "contact": r"e? ?mail|(tele|cell ?)?phone|telefon\w*|tel|mobile?|\w*funknummer|handy\w*|fax",
    "address": r"address|addr|street|\w*adresse|anschrift|strasse|hausn(r|ummer)|house (no|number)"
    r"|latitude|longitude",
    "remark": r"notes?|comments?|remarks?|(free|frei) ?text|narrative|bemerkung(en)?|kommentar"
    r"|notiz(en)?|anmerkung(en)?|anamnese|arztbrief|epikrise",
    "birth": r"\w*(birth|brth|geburt|geboort|naiss|nacim|nascit|nascim|urodz|narozen|fodsel|foedels"
    r"|syntym|szulet|dogum|рожд|出生|生年)\w*|born|geboren|ddn|jahrgang|d o b"
    rf"|b ?(day|month|year|date)|b(dy|mo|yr)|({_PART})?(geb|nais)({_PART})?|({_PART}) ?nac"
    rf"|(pat|patient|pt)?[dmy]ob({_PART})?",
    "day": rf"\w*({_DAY})\w*|dob|d|j|t",
    "month": rf"\w*({_MONTH})\w*|mob|m",
    "postcode": r"zip ?(code)?|post(al)? ?code|plz|postleitzahl",
    "sex": r"sex|gender|geschlecht",
    "quasi": r"age|alter(sgruppe)?|(birth|geburts) ?(year|jahr)|yob|jahrgang|race|ethnic\w*"
    r"|marital|familienstand|edu|education|\w*bildung|income|einkommen|occupation|beruf|country"
    r"|nationality|\w*nationalitaet|staatsangehoerigkeit|language|sprache|insurance|payer"
    r"|krankenkasse|versicherung|city|town|county|region|district|(wohn)?ort|landkreis|bundesland"
    r"|height|(koerper)?groesse|weight|wtkg|(koerper)?gewicht|bmi|admit\w*|admission (date|time)"
    r"|aufnahme ?(datum|tag|zeit)",
    "sensitive": r"diag|\w*diagnos\w*|dx|icd|dz\w+|disease|\w*erkrankung|hiv|aids|hepatitis|homo"
    r"|sexual\w*|psych\w*|ment|mental|depress\w*|suicid\w*|suizid\w*|dementia|demenz|drugs|drogen"
    r"|\w*alcohol\w*|alkohol\w*|substance|cancer|tumou?r|krebs|diabetes|stroke|schlaganfall"
    r"|pregnan\w*|schwanger\w*|abortion|genetic|mutation|religion|konfession|death|died"
    r"|verstorben|dnr",
}
_PATTERNS = {hint: re.compile(rf"\b(?:{words})\b") for hint, words in _HINTS.items()}


def hints(name: str, *kinds: Hint) -> bool:
    """Whether the name suggests any of `kinds`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)", " ", name)
    letters = unicodedata.normalize("NFKD", spaced.casefold().translate(_UMLAUTS))
    words = " ".join(re.findall(r"[^\W_]+", re.sub("[\u0300-\u036f]", "", letters)))
    return any(_PATTERNS[kind].search(words) for kind in kinds)
