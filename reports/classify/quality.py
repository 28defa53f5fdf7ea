"""How good a pair's labels are: its figures, its classes, and the account of late labels."""

from densiflow.reports.classify.pair import Class, Pair, as_class
from densiflow.reports.views import Card, Fact, percent, table, whole
from densiflow.schemas.classify_messages import ClassShare, Health, MeasuredClass

LISTED_CLASSES = 30
# Accuracy says little where a class has a smaller share of the rows than this.
RARE_SHARE = 0.1
_MIX_BASES = {
    "source": "The probabilities go by the source's class mix.",
    "estimated": "The probabilities are corrected to the estimated share.",
    "given": "The probabilities are corrected to the share that was given.",
    "unsettled": "The target's class mix could not be settled.",
}
_LABEL_COUNTS = {
    "joined": "labels were joined to their record",
    "early": "of those came first, and waited for it",
    "repeated": "repeated a label, and were ignored",
    "changed": "changed their record's label",
    "too_late": "came too late, and are dead letters",
    "refused": "were refused, and are dead letters",
    "waiting": "wait for their record",
    "held_records": "records can still get a label",
    "unlabeled_records": "records got no label in time",
}


def estimate_words(health: Health) -> str:
    if health.estimated_target_accuracy is None:
        return ""
    words = percent(health.estimated_target_accuracy)
    if health.accuracy_low is None or health.accuracy_high is None:
        return words
    return f"{words} ({100 * health.accuracy_low:.0f} to {health.accuracy_high:.0%})"


def rare_class(health: Health) -> MeasuredClass | None:
    """Of two classes, the one that is rare among the true labels."""
    if not (measured := health.measured):
        return None
    known = sorted((c for c in measured.classes if c.rows), key=lambda c: c.rows)
    return known[0] if len(known) == 2 and known[0].rows < RARE_SHARE * measured.rows else None


def facts(pair: Pair) -> list[Fact]:
    if not (health := pair.health):
        return []
    found = []
    if rare := rare_class(health):
        name = pair.name(rare.label)
        found += [
            (f"Precision, class {name}", _share(rare.precision)),
            ("Recall", _share(rare.recall)),
            ("Average precision", _average_precision(rare)),
        ]
    if measured := health.measured:
        found.append(
            (f"Accuracy on {whole(measured.rows)} true labels", percent(measured.accuracy))
        )
    found += [
        ("Estimated accuracy, latest rows", estimate_words(health)),
        ("Accuracy on the source", _share(health.source_accuracy)),
        ("Target not covered", _share(health.uncovered_share)),
        ("Threshold", "" if health.threshold is None else f"{health.threshold:.3g}"),
    ]
    return [(label, text) for label, text in found if text]


def warnings(pair: Pair) -> list[Card]:
    said = pair.health.warnings if pair.health else []
    return [Card("Reasons for doubt", " ".join(said), wide=True, tone="warning")] if said else []


def classes(pair: Pair) -> list[Card]:
    health, total = pair.health, pair.class_counts.total()
    given = {pair.classes[k]: count for k, count in pair.class_counts.most_common()}
    mix, recall = (_by_class(getattr(health, name, [])) for name in ("class_mix", "recall"))
    judged = health.measured.classes if health and health.measured else []
    measured = {as_class(one.label): one for one in judged}
    # A class that is never predicted is the one most worth a line.
    every = list(given | measured | mix | recall)
    rows = []
    for key in every[:LISTED_CLASSES]:
        count, one = given.get(key, 0), measured.get(key)
        row = [pair.name(key[1]), whole(count), percent(count / total) if total else ""]
        row += [_share(mix.get(key)), whole(one.rows) if one else ""]
        row += (
            [_share(one.precision), _share(one.recall), _average_precision(one)]
            if one
            else [""] * 3
        )
        rows.append([*row, _share(recall.get(key))])
    figures = ["Predicted", "Share", "Estimated true share", "True rows", "Precision", "Recall"]
    figures += ["Average precision", "Recall on the source"]
    words = [
        "True rows, precision and recall are measured on the true labels." * bool(measured),
        _MIX_BASES[health.mix_basis] if health and health.mix_basis else "",
        f"Shown: {LISTED_CLASSES} of {len(every)} classes." * (len(every) > LISTED_CLASSES),
    ]
    listed = table(["Label", *figures], rows, set(figures))
    return [Card("Classes", " ".join(filter(None, words)), table=listed, wide=True)] if rows else []


def late_labels(pair: Pair) -> list[Card]:
    if not (counts := pair.health and pair.health.labels):
        return []
    rows = [[whole(getattr(counts, name)), words] for name, words in _LABEL_COUNTS.items()]
    return [Card("Labels by id", table=table(["Count", "What became of them"], rows, {"Count"}))]


def _by_class(shares: list[ClassShare]) -> dict[Class, float]:
    return {as_class(share.label): share.value for share in shares}


def _share(share: float | None) -> str:
    return "" if share is None else percent(share)


def _average_precision(one: MeasuredClass) -> str:
    return "" if one.average_precision is None else f"{one.average_precision:.3f}"
