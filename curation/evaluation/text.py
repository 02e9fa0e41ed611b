"""An evaluation as lines for a terminal."""

from curation.evaluation.figures import Figures

MEASURES = {
    "accuracy": "accuracy",
    "eer": "EER",
    "fnmr_at_fmr_0.01": "FNMR@1%",
    "fnmr_at_fmr_0.001": "FNMR@0.1%",
    "failure_to_enrol": "FTE",
}
BREAKDOWNS = {"groups": "group", "occlusions": "occlusion", "coverages": "coverage"}


def lines(result: Figures) -> list[str]:
    threshold = result["threshold"]
    text = [
        f"{result['model']['name']} in {result['precision']} on {result['pairs']:,} pairs of "
        f"{result['images']:,} images, of which {result['failed_images']:,} failed to enrol."
    ]
    if "accuracy" in result:
        text += _table("", {"all pairs": result})
        for key, title in BREAKDOWNS.items():
            text += _table(title, result[key])
        text += ["", *_remarks(result)]
    else:
        text.append(
            f"Pairs over a similarity of {threshold:g} are taken as one person. To suit it to the "
            "model, evaluate labelled pairs and pass their threshold as --threshold."
        )
    return text + [f"Wrote {result[key]}" for key in ("scores", "det") if result[key]]


def _table(title: str, rows: dict[str, Figures]) -> list[str]:
    def line(name: str, cells: list[str]) -> str:
        return f"{name:<18}" + "".join(f"{cell:>11}" for cell in cells)

    body = [
        line(
            name,
            [
                f"{row['pairs']:,}",
                *("-" if row[key] is None else f"{row[key]:.2%}" for key in MEASURES),
            ],
        )
        for name, row in rows.items()
    ]
    return ["", line(title, ["pairs", *MEASURES.values()]), *body] if rows else []


def _remarks(result: Figures) -> list[str]:
    threshold, strangers = result["threshold"], result["pairs"] - result["mated"]
    if result["folds"]:
        remarks = [
            f"Accuracy is the mean of {result['folds']} folds, with a deviation of "
            f"{result['accuracy_sd']:.2%}. At a threshold of {threshold:g} it is "
            f"{result['accuracy_at_threshold']:.2%}."
        ]
    else:
        remarks = [
            f"{result['mated']:,} mated and {strangers:,} non-mated pairs cannot fill folds, so "
            f"accuracy is at a fixed threshold of {threshold:g}."
        ]
    if result["groups"]:
        remarks.append(f"AVG {result['avg']:.2%}, SD {result['sd']:.2%}, TO {result['to']:.2%}.")
    if result["gap"] is not None:
        remarks.append(f"GAP {result['gap']:+.2%} against a baseline of {result['baseline']:.2%}.")
    if 0 < strangers < 1000:
        remarks.append(f"With {strangers} non-mated pairs, FNMR@0.1% allows no false match at all.")
    if result["occlusions"] and not result["detected"]:
        remarks.append("No detector saw the covered faces, so FTE counts only unreadable files.")
    return remarks
