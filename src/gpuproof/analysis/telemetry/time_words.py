"""For how long, and when, a cause acted. The occurrences that each function takes share a cause."""

from collections import defaultdict
from collections.abc import Sequence

from gpuproof.analysis.telemetry.occurrence import MOST_EPISODES, WAITS, Occurrence
from gpuproof.text import count_of, join_with_and, percent
from gpuproof.units import format_duration

_WHOLE_SECONDS_FROM_S = 10
_GPUS_TIMED_APART = 2
_TIMES_NAMED = 3


def format_length(seconds: float) -> str:
    """Samples usually lie a second apart, so more digits would claim too much."""
    return format_duration(round(seconds) if seconds >= _WHOLE_SECONDS_FROM_S else float(f"{seconds:.2g}"))


def how_long(occurrences: Sequence[Occurrence]) -> str:
    """`for 76 s`, `for up to 76 s each` or `throughout the soak`."""
    if all(occurrence.track.is_check for occurrence in occurrences):
        return _share_of_step(occurrences)
    if all(occurrence.track.sample_count == 1 for occurrence in occurrences):
        return "at the moment of the snapshot"
    seconds: dict[int, float] = defaultdict(float)
    samples: dict[int, int] = defaultdict(int)
    for occurrence in occurrences:
        seconds[occurrence.track.gpu] += occurrence.seconds
        samples[occurrence.track.gpu] += occurrence.samples
    if all(length_s > 0 for length_s in seconds.values()):
        lengths = [format_length(length_s) for length_s in sorted(seconds.values())]
    else:
        lengths = [count_of(count, "sample") for count in sorted(samples.values())]
    about = "about " if any(occurrence.track.is_bucketed for occurrence in occurrences) else ""
    if len(lengths) == 1:
        return f"for {about}{lengths[0]}"
    if lengths[0] == lengths[-1]:
        return f"for {about}{lengths[0]} each"
    # All of a wait is lost, so this is the figure that the table of lost time gives.
    if occurrences[0].kind in WAITS and (total_s := sum(seconds.values())) > 0:
        return f"for {about}{format_length(total_s)} between them"
    return f"for up to {lengths[-1]} each"


def _share_of_step(occurrences: Sequence[Occurrence]) -> str:
    """A check's samples span a second less than its step, so seconds would disagree with the step's own length."""
    steps = {occurrence.track.step for occurrence in occurrences}
    step = "the soak" if steps == {"soak"} else "the load test"
    shares = sorted(occurrence.samples / occurrence.track.sample_count for occurrence in occurrences)
    if shares[0] == 1:
        return f"throughout {step}"
    if percent(shares[0]) == percent(shares[-1]):
        return f"for {percent(shares[0])} of {step}"
    return f"for up to {percent(shares[-1])} of {step}"


def since_when(occurrences: Sequence[Occurrence]) -> str:
    """`, starting 09:01:10`, where the log has clock times: a provider looks the moment up in its own logs."""
    timed = [each for each in occurrences if each.track.is_timed and each.track.clock.moment(0)]
    if not timed:
        return ""
    clock, first_s = timed[0].track.clock, min(float(each.track.time_s[each.mask][0]) for each in timed)
    return f", starting {clock.at(first_s)}{clock.suffix}"


def when_seen(occurrences: Sequence[Occurrence]) -> str:
    """`Seen at 0:10-0:30, 2:11 and 3 more times.` Empty for a check's steady load, and for a log without times."""
    by_gpu = defaultdict(list)
    for occurrence in occurrences:
        if not occurrence.track.is_check and occurrence.episodes:
            by_gpu[occurrence.track.gpu].append(occurrence)
    if not by_gpu:
        return ""
    timed = [occurrence for of_gpu in by_gpu.values() for occurrence in of_gpu]
    suffix = timed[0].track.clock.suffix
    if len(by_gpu) <= _GPUS_TIMED_APART:
        times = {gpu: _name_times(of_gpu) for gpu, of_gpu in sorted(by_gpu.items())}
        if len(set(times.values())) > 1:
            return f"Seen on {'; on '.join(f'GPU {gpu} at {named}' for gpu, named in times.items())}{suffix}."
    return f"Seen at {_name_times(timed)}{suffix}."


def _name_times(occurrences: Sequence[Occurrence]) -> str:
    """The longest, in order."""
    clock, stretches = occurrences[0].track.clock, _stretches_s(occurrences)
    longest = sorted(stretches, key=lambda stretch: round(stretch[0] - stretch[1]))[:_TIMES_NAMED]
    times = list(dict.fromkeys(clock.between(*stretch) for stretch in sorted(longest)))
    if any(len(occurrence.episodes) == MOST_EPISODES for occurrence in occurrences):
        times.append("many more times")
    elif len(stretches) > len(longest):
        times.append(count_of(len(stretches) - len(longest), "more time"))
    return join_with_and(times)


def _stretches_s(occurrences: Sequence[Occurrence]) -> list[tuple[float, float]]:
    """The start and the end of each episode. Those of several GPUs that meet, to the second, are one."""
    episodes = [episode for occurrence in occurrences for episode in occurrence.episodes]
    slack_s = 1 if len(occurrences) > 1 else 0
    stretches: list[tuple[float, float]] = []
    for episode in sorted(episodes, key=lambda episode: episode.start_s):
        if stretches and episode.start_s < stretches[-1][1] + slack_s:
            stretches[-1] = stretches[-1][0], max(stretches[-1][1], episode.end_s)
        else:
            stretches.append((episode.start_s, episode.end_s))
    return stretches
