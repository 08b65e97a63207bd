"""Whether a line, of any program or person, reports an error."""

import re

# In a terse line, such as a status, each of these tells of a fault. A sentence has other uses for them.
_BAD_WORDS = (
    "bad|nok|down|degraded|missing|absent|failing|fails|lost|dead|stuck|stalled|stopped working|broken|offline|asserted"
    "|lockup|exception|err|alarm|abnormal|unstable|defective|damaged|tripped|hangs?|invalid|incorrect|rejected|refused"
    "|unsuccessful|unrecoverable|out of (?:range|spec|tolerance)|too (?:hot|high|low)"
    "|(?:under|over)-?(?:volt|curr)[a-z]*|(?:not|n't) ?(?:pass|passed|good|healthy|ready|working|detected|present)"
)
_BAD_WORD = re.compile(rf"(?:(?<![\w/.-])|(?=n't))(?:{_BAD_WORDS})(?![\w/-]|\.\w)|^\[[ef]\]|[:|=] *warning\W*$")
# Each phrase below holds one of those or of these, which are many times quicker to look for.
_STEMS = re.compile(
    r"err|fail|fault|fatal|core d|traceback|terminate|illegal|out of m|except|panic|not |n't|no such|denied|exit|kill"
    r"|abort|\^c|fallen|is lost|critical|unhealthy|timed|time ?out|unable|corrupt|mismatch|crash|hung|overheat"
    r"|over.?temp|warn|cancel|respon|reset|unreach|violat|died|dead|non-zero"
)
# No sentence uses these by chance.
_CERTAIN = re.compile(
    r"segmentation fault|segfault|core dumped|traceback \(most|terminate called|illegal (?:memory access|instruction)"
    r"|\b(?:cuda|hip|nccl|cublas|cudnn|nvml|hsa)(?:_status)?[ _]?(?:error|failure)(?!s)|[a-z](?:error|exception):"
    r"|out of memory|kernel panic|command not found|no such (?:file|device)|permission denied|\^c$"
    r"|^(?:killed|aborted|terminated)\b|\d killed\b|\bcancelled at |exited on signal|fallen off the bus|gpu is lost"
    r"|\bexit(?:ed)?(?: with)?(?: exit)? (?:code|status)\W{1,3}[1-9]|non-zero (?:exit|status)"
    r"|nccl warn .{0,200}(?:got completion|connection (?:closed|refused|reset)|time ?out|async event)"
)
# A sentence may use these of something that is over, or didn't happen.
_LIKELY = re.compile(
    r"(?<![a-z_/.-])(?:error|failed|failure|fatal|fault|faulty|unhealthy|aborted|crashed|hung|corrupt(?:ed|ion)?"
    r"|mismatch|timed out|overheat(?:ed|ing)|over.?temperature|not (?:ok|responding)|stopped responding|died"
    r"|unresponsive|unreachable|deadlock|(?:device|gpu|link|connection|contact) (?:was |is )?(?:lost|dead|stuck)"
    r"|(?:device|gpu|card|link|port|fan|supply|node|test)s?\b[^,.;]{0,20} (?:(?:is|are|was|went|been|keeps) (?:still )?"
    rf"(?:{_BAD_WORDS})|fails)"
    r"|(?:did|does) ?n[o']t pass|gpu reset begin|lost (?:from|contact|connection)|(?:thermal|power) violation)"
    r"(?![\w/-]|\.\w)"
    # As a setting, a time-out has a value after it.
    r"|(?<![\w-])time-?out(?:,|!|\.?$|: [a-z]{3}| (?:after|in|on|while|waiting|detected|expired|exceeded)\b)"
    r"|(?:^|[:=|\[*-] *|  |\t)(?:fail|critical|err!)(?!\w)|\bfail\W*$|\bfail[:\]]|\bfail \("
    r"|(?:^|[:\]] |warn )(?:unable to|cannot|can't|could not|couldn't) "
    r"|(?<!gpu )\b[1-9]\d* (?:[a-z]+ ){0,2}(?:errors|failures|faults|mismatches)\b"
    r"|\b(?:errors|failures|faults|mismatches)(?: [a-z]+)? *[:=] *[1-9]|\b(?:errors|failures) (?:detected|found)"
)
_SHOUTED = re.compile(r"\bFAIL(?:ED)?\b")
_TROUBLE = (
    r"(?:errors?|fail(?:s|ed|ures?)?|faults?|faulty|unhealthy|mismatch(?:es)?|corruption|crashed|hung|segfault"
    r"|bad|down|degraded|missing|lost|exception|err|alarm|hangs?|invalid|asserted)\b"
)
_DENIAL = re.compile(
    rf"(?:\b(?:no|without|zero|never|nothing|none|any)(?: [a-z-]+){{0,2}}|\bnot|n't|\bto(?= fail\b)|(?:^|[,(]) ?0) "
    rf"{_TROUBLE}(?: (?:or|and) {_TROUBLE})?"
    rf"|\b0 (?:[a-z]+ ){{0,2}}errors(?= [a-z])"
    rf"|\b{_TROUBLE}(?: [a-z]+){{0,2}}\"?\s*+[:=]\s*+\"?(?:0|no|none|n/a|false|null)\"?(?=\s*(?:$|[,;|)<-]|ok\b)|  )"
    r"|(?:margin of|trial and|rounding|standard|relative|measurement) error|error (?:bar|column|correction)"
    r"|\b(?:shut|shutting|tear|tearing|scroll|up and|ramp|cool|cooling) down"
)
_SMALL_WORD = re.compile(
    r"\b(?:the|an?|i|we|you|my|our|your|it|this|that|these|is|are|was|be|of|to|for|if|and|or)\b(?!/)", re.I
)
_LEAST_WORDS_IN_SENTENCE = 5
_CLAUSE = r"(?:(?! (?:but|and|that|still|again|now|because|since)\b)[^,;:.?!]){0,200}"
# The parts of a sentence that report nothing of the present.
_ASIDE = re.compile(
    # It asks whether something is so, supposes it, or can't tell.
    r"(?:^|(?<=[.!?,] ))(?:is|are|was|can|could|do|does|did|should|would|might) (?:(?!why|failed)[^.?!]){1,300}\?"
    rf"|\b(?:if|unless|whether|in case|to (?:avoid|prevent)|you (?:may|might|will|are likely)|can cause)\b{_CLAUSE}"
    r"|(?:cannot|can't|could not|couldn't) (?:tell|say|judge|decide)"
    # It is over.
    r"|\b(?:fixed|replaced|resolved|repaired|earlier|previous) (?:the |an? |that |this )?"
    r"(?:failed|faulty|(?:\w+ )?(?:error|failure|fault)s?)\b(?![^.]{0,100}\b(?:still|again|back|persists)\b)"
    rf"|\bhad an? {_TROUBLE}{_CLAUSE}\b(?:last (?:week|month|year)|ago)\b"
)
# Sound machines print these: a plug-in, a network or a locale that a run does without, and errors that PCIe corrected.
_ROUTINE = re.compile(
    r"[nr]ccl info |failed to open libibverbs|net/(?:ofi|plugin).{0,60}(?:initiali[sz]|provider|plugin)"
    r"|initializing an openfabrics|more process(?:es have| has) sent help|to see all help / error|\(ignored\)$"
    r"|pmix error: .{0,40} in file \S*(?:gds_|psec)|setlocale|\baer: .{0,40}\bcorrect(?:ed|able)|severity=correct"
    r"|falling back to simple order|module verification failed|^#sbatch "
)


def reports_error(line: str) -> bool:
    text = line.lower()
    if not (_STEMS.search(text) or _BAD_WORD.search(text)) or _ROUTINE.search(text):
        return False
    claims = _DENIAL.sub("", text)
    if _CERTAIN.search(claims) or ("fail" in claims and _SHOUTED.search(line)):
        return True
    if is_sentence(text):
        return bool(_LIKELY.search(_ASIDE.sub("", claims)))
    return bool(_LIKELY.search(claims) or _BAD_WORD.search(claims))


def is_sentence(text: str) -> bool:
    """Programs leave out the small words that people write."""
    signs = len(_SMALL_WORD.findall(text)) + text.endswith((".", "?"))
    return signs > 1 and len(text.split()) >= _LEAST_WORDS_IN_SENTENCE
