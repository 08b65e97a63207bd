"""How dmesg, with any of its options, /dev/kmsg, syslog and journalctl start a line."""

import re

# /dev/kmsg gives the priority, a serial number, microseconds and flags.
KMSG = r"\d{1,3},\d+,\d+,[-c+][^;]{0,40};"
# Below a device's message there.
_KMSG_PROPERTY = r" (?:subsystem|device)=\S+$"
STAMP = re.compile(
    r"\s*+(?:<\d>|[a-z]++ *+:[a-z]++ *+: )?(?:\[ *+\+?\d++\.\d++\]|\[\w{3}[ \d]\d \d\d:\d\d\]"
    r"|\[\w{3} \w{3} [ \d:]{15,17}\]|[\d-]{10}t[\d:]{8},\d{6}(?:[+-][\d:]{4,5})?)"
    r"|.{0,100}?\bkern(?:el)?: |\w{3} [ \d]\d \d\d:\d\d:\d\d \S++ [\w.-]++(?:\[\d++\])?: "
    rf"|\s*+(?=nvrm: )|{KMSG}|{_KMSG_PROPERTY}"
)
CERTAIN_STAMP = (
    r"(?:<\d>|[a-z]+ *:[a-z]+ *: )?(?:\[ *\+?\d+\.\d+\]|\[\w{3} \w{3} [ \d:]{15,17}\]|[\d-]{10}t[\d:]{8},\d{6}[+-])"
    r"|\w{3} [ \d]\d \d\d:\d\d:\d\d [\w.-]+ [\w.-]+(?:\[\d+\])?: "
    r"|(?:\w{3} [ \d]\d |\d{4}-\d\d-\d\dt)[\d:.+z-]{8,21} [\w.-]{1,64} kernel: "
    rf"|{KMSG}|{_KMSG_PROPERTY}"
)
"""Those of `STAMP` that no other tool's row can start with, in RE2's syntax."""
FABRIC_MANAGER_STAMP = r"\[\w{3} \d\d \d{4} \d\d:\d\d:\d\d\] \[[a-z]+\] \[tid \d+\]"

# syslog may put its own stamp before the kernel's, or Fabric Manager's.
_STAMPS = re.compile(
    rf"(?:{STAMP.pattern}|.{{0,100}}?\w\[\d++\]: )? *+(?:\[ *+\d++\.\d++\]|{FABRIC_MANAGER_STAMP})?", re.IGNORECASE
)
# An uptime without its last two digits, or else a stamp without its seconds, which 0000:18:00 would pass for.
_MINUTE = re.compile(r"\D{0,20}\d*(?=\d\d\.\d{6}\])|.{0,40}?\d:\d\d(?=:\d\d)|\d+,\d+,(\d*)\d{8},")


def minute_of(line: str) -> str:
    """The same for lines that were logged within a minute or two. It is far quicker than reading the stamp."""
    found = _MINUTE.match(line)
    return found[found.lastindex or 0] if found else ""


def without_stamp(line: str) -> str:
    return _STAMPS.sub("", line, count=1).strip()
