"""Header patterns for column roles: the columns that identify a row's file, patient or rater."""

import re
from functools import lru_cache

from voiceqa.text import tokenize_name

RATER_PATTERN = (
    "rater|judge|listener|clinician|annotator|evaluator|assessor|examiner|expert|slp|slt"
    "|bewerter|beurteiler|horer|juge|evaluateur|auditeur|evaluador|juez|評価者|評定者"
)
ID_SUFFIX = r"( ?(id|no|nr|num|number|code|name|番号|编号|名))?"
# A negative lookahead: `rater sex` and `age at onset` don't describe the patient at the visit.
_NOT_RATER_OR_ONSET = rf"(?!.*\b({RATER_PATTERN}|onset|diagnosis)\b)"
FILE_WORDS = {
    *("file", "files", "filename", "filenames", "path", "paths"),
    *("audio", "wav", "wavs", "sound", "recording", "recordings"),
    *("datei", "fichier", "ファイル", "ファイル名", "音声"),
}
ROLE_PATTERNS = {
    "file": f"({'|'.join(sorted(FILE_WORDS))}|utt).*",
    "patient": (
        "(patient|pat|pt|subject|subj|speaker|spk|participant|proband|person|client|talker|paciente"
        f"|pid|mrn|пациент|患者|話者|被験者){ID_SUFFIX}"
    ),
    "visit": rf"(visit|session|time ?point|zeitpunkt|visite|visita|時期){ID_SUFFIX}",
    "rater": f"({RATER_PATTERN}){ID_SUFFIX}",
    "trial": rf"(trial|listening|repeat|repetition|round|試行){ID_SUFFIX}",
    "site": (
        "(study |recording )?(site|clinic|centre|center|hospital|institution|klinik|zentrum|centro"
        f"|施設){ID_SUFFIX}"
    ),
    "task": "task",
    "age": _NOT_RATER_OR_ONSET + r"(.+ )?(age|alter|edad|年齢|年龄)( .+)?",
    "sex": _NOT_RATER_OR_ONSET + r"(.+ )?(sex|gender|geschlecht|sexe|sexo|пол|性別|性别)( .+)?",
    "examiner": "therapist",
    "notes": "notes?|comments?|remarks?",
}
# `id` may be a row number.
AMBIGUOUS_PATIENT_PATTERN = r"((study|record|case) )?id|name|case|氏名|名前"
PATIENT_PATTERN = f"{ROLE_PATTERNS['patient']}|{AMBIGUOUS_PATIENT_PATTERN}"
GROUP_PATTERN = "((study|treatment|therapy|patient) )?(group|gruppe|groupe|grupo|class|cohort|群)"
BIRTH_WORDS = r"\w*birth\w*|born|dob|d o b|geburts\w*|naissance|nacimiento|生年月日"
# Of the columns that may differ between the files or rows of one visit.
FILE_ATTRIBUTE_PATTERN = (
    "(.+ )?(take|type|time|duration|length|seconds|quality|row|no|nr|mic|microphone|device|channel"
    f"|stimulus|vowel|sentence|{ROLE_PATTERNS['examiner']}|{ROLE_PATTERNS['notes']})"
)
MEASUREMENT_PATTERN = (
    "(.+ )?(jitter|shimmer|hnr|nhr|cpps?|f [0-4]|mfcc|mpt|avqi|abi|dsi|gne|snr|spl|rms|k?hz|db|ms"
    "|sec|seconds|minutes|days|weeks|months|years|月|年|(response|reaction|phonation) time|rate"
    "|weight|gewicht|peso|poids|height|bmi|kg|channels?|ratio|diff|delta|[grbas] change)( .+)?"
)
AVERAGE_PATTERN = "average|averaged|avg|mean|median|consensus|mittelwert|moyenne|平均"
STATISTIC_PATTERN = (
    f"{AVERAGE_PATTERN}|minimum|min|maximum|max|standard deviation|std dev|stdev|std|sd|variance"
    "|range|sum|total"
)
TIMEPOINTS = ("pre", "post", "follow")  # in chronological order
# Each word for a time point, mapped to its canonical form.
TIMEPOINT_WORDS = {
    **dict.fromkeys(("baseline", "pre", "before", "preop", "vorher", "avant", "術前"), "pre"),
    **dict.fromkeys(("pretest", "pretherapy", "pretreatment", "pra", "antes", "до"), "pre"),
    **dict.fromkeys(("posttest", "posttherapy", "posttreatment", "despues", "после"), "post"),
    **dict.fromkeys(("post", "after", "postop", "nachher", "apres", "術後"), "post"),
    **dict.fromkeys(("preoperative", "praoperativ", "术前"), "pre"),
    **dict.fromkeys(("postoperative", "postoperativ", "术后"), "post"),
    **dict.fromkeys(("follow", "followup"), "follow"),
}
# These get class index 0, so that the disorder is the positive class for sensitivity.
CONTROL_PATTERN = "(healthy|controls?|hc|ctrl|no|negative|typical)( .+)?"
_SEX_BY_WORD = {
    **dict.fromkeys(("f", "female", "w", "woman", "weiblich", "女", "女性"), "F"),
    **dict.fromkeys(("m", "male", "man", "mannlich", "男", "男性"), "M"),
}


def find_timepoints(name: str) -> set[str]:
    """Return the time points (`pre`, `post`, `follow`) that occur in `name`."""
    return {TIMEPOINT_WORDS[word] for word in tokenize_name(name) if word in TIMEPOINT_WORDS}


def are_conditions(labels: set[str]) -> bool:
    """Return whether `labels` are one person's states, such as `pre` and `post`, or on and off."""
    return all(
        find_timepoints(label) or {"on", "off"} & {*tokenize_name(label)} for label in labels
    )


def parse_sex(cell: str) -> str:
    """Return `F` or `M`, or an empty string for an unrecognised value."""
    return _SEX_BY_WORD.get(" ".join(tokenize_name(cell)), "")


@lru_cache(maxsize=10_000)
def match_header(column: str, pattern: str) -> bool:
    """Return whether all of `column` matches, ignoring case, accents, punctuation and brackets."""
    texts = {column, re.sub(r"[(\[].*?[)\]]", " ", column).strip() or column}
    return any(re.fullmatch(pattern, " ".join(tokenize_name(text))) for text in texts)
