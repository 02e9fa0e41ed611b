"""The templates' environment, which the report and the review site share."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from curation.runs import wording


def environment(*packages: str) -> Environment:
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package, "") for package in packages]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "count": "{:,}".format,
        "words": wording.words,
        "plural": wording.plural,
        "percent": wording.percent,
    }
    return templates
