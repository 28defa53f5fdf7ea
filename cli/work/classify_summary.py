"""The lines of `densiflow classify`'s summary."""

import re
from collections import Counter
from typing import Any

from densiflow.cli.work.classify_tally import Tally, name_of
from densiflow.cli.work.summary import Summary, counted, listed
from densiflow.estimators.fusion.results import Label
from densiflow.schemas.classify_messages import Health, LabelCounts, Measured, MeasuredClass

SHOWN_PAIRS = 3
_SHOWN_CLASSES = 3
_BASES = {
    "estimated": "estimated, and the probabilities are corrected for it",
    "given": "as given",
}


def describe_learned(summary: Summary, learned: Counter[Any], of_rows: int, how: str) -> None:
    """`learned` has the classes of the rows that were, which may be fewer than `of_rows`."""
    rows = counted(learned.total(), "row")
    if learned.total() < of_rows:
        rows = f"a seeded sample of {rows} of {of_rows:,}"
    summary.add("Learned", f"{rows}, {how}: {_mix(learned)}")


def describe_labels(summary: Summary, counts: LabelCounts, otherwise: Label | None) -> None:
    fates = {
        f"joined to their records ({counts.early:,} came first)": counts.joined,
        "repeated": counts.repeated,
        "changed an earlier label": counts.changed,
        "too late": counts.too_late,
        "for no known record, or refused": counts.refused,
    }
    summary.add("Labels", ", ".join(f"{n:,} {fate}" for fate, n in fates.items() if n) or "none")
    fate = "were not learned" if otherwise is None else f"were learned as {otherwise!r}"
    summary.add(
        "Labels",
        f"{counted(counts.unlabeled_records, 'record')} got none in time, and {fate}; "
        f"{counts.held_records:,} still had time when the files ended",
    )


def describe_answers(summary: Summary, tally: Tally, why_unlabeled: str) -> None:
    labels = tally.labels.copy()
    unlabeled = labels.pop(None, 0)
    summary.add("Labeled", f"{counted(labels.total(), 'row')}: {_mix(labels)}")
    if unlabeled:
        summary.add("Labeled", f"{unlabeled:,} more are `warming_up`: they {why_unlabeled}")
    if list(pairs := tally.last_rows) != [""]:
        summary.add("Pairs", f"{len(pairs):,}: {listed(map(repr, pairs), 5)}")
    if events := [f"{n:,} {kind}" for kind, n in tally.events.items() if kind != "status"]:
        summary.add("Events", ", ".join(events))


def describe_health(summary: Summary, stream: str, health: Health) -> None:
    figures = []
    if (accuracy := health.estimated_target_accuracy) is not None:
        low, high = health.accuracy_low, health.accuracy_high
        spread = "" if low is None or high is None else f" ({low:.1%} to {high:.1%})"
        figures.append(f"about {accuracy:.1%} accurate{spread}, judged without the target's labels")
    if (uncovered := health.uncovered_share or 0) >= 0.005:
        figures.append(f"{uncovered:.0%} of the target is unlike any labeled row")
    if (size := health.effective_sample_size) is not None:
        rows = sum(health.weight_histogram.counts)
        figures.append(f"with their weights, {rows:,} labeled rows are worth {size:,.0f}")
    lines = ["; ".join(figures)] * bool(figures)
    if basis := _BASES.get(str(health.mix_basis)):
        shares = listed((f"{share.label!r} {share.value:.2%}" for share in health.class_mix), 6)
        lines.append(f"the target's class mix is {basis}: {shares}")
    if health.threshold is not None:
        lines.append(f"the positive class is given from a probability of {health.threshold:.3g}")
    for line in lines:
        summary.add("Health", f"{stream!r}: " * bool(stream) + line)


def describe_warnings(summary: Summary, healths: dict[str, Health]) -> None:
    pairs: dict[str, list[str]] = {}
    for stream, health in healths.items():
        for warning in health.warnings:
            pairs.setdefault(warning, []).append(stream)
    for warning, streams in pairs.items():
        flags = re.sub(r"`(\w+)`", lambda key: f"--{key[1].replace('_', '-')}", warning)
        which = "" if streams == [""] else f"in {listed(map(repr, streams), SHOWN_PAIRS)}, "
        summary.add("Warning", which + flags)


def describe_accuracy(
    summary: Summary, whole: Measured, unweighted: Measured | None, majority: Label | None
) -> None:
    summary.add(
        "Accuracy", f"{whole.accuracy:.2%} on {counted(whole.rows, 'row')} with a true label"
    )
    if unweighted:
        summary.add("Accuracy", f"{unweighted.accuracy:.2%} without weights")
    if majority is not None:
        rows = sum(c.rows for c in whole.classes if name_of(c.label) == name_of(majority))
        summary.add(
            "Accuracy", f"{rows / whole.rows:.2%} by the source's majority class, {majority!r}"
        )


def describe_rare_classes(summary: Summary, whole: Measured, positive: Label | None) -> None:
    """Those with under half of an even share, for which accuracy says little."""
    present = sorted((c for c in whole.classes if c.rows), key=lambda c: c.rows)
    wanted = None if positive is None else name_of(positive).casefold()
    named = [c for c in present if name_of(c.label).casefold() == wanted]
    rare = [c for c in present if 2 * c.rows * len(present) < whole.rows and c not in named]
    for figures in (named + rare)[:_SHOWN_CLASSES]:
        share = f"{counted(figures.rows, 'row')}, {figures.rows / whole.rows:.2%}"
        summary.add("Class", f"{figures.label!r} ({share}): {_class_figures(figures)}")


def _class_figures(figures: MeasuredClass) -> str:
    given = "never given" if figures.precision is None else f"precision {figures.precision:.1%}"
    text = f"{given}, recall {figures.recall:.1%}"
    if figures.average_precision is None:
        return text
    return f"{text}, average precision {figures.average_precision:.3f}"


def _mix(labels: Counter[Any]) -> str:
    return listed((f"{label!r} ({count:,})" for label, count in labels.most_common()), 6) or "none"
