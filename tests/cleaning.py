"""Clean a list of folders of vectors at default settings, with no pipeline around it."""

import numpy as np

from curation.algorithms.cleaning.clean import clean_source
from curation.algorithms.identity_index import IdentityIndex
from curation.config.settings import Settings
from curation.pipeline.steps.clean import cleaning_rules


def cleaned(folders, **changes):
    rules = cleaning_rules(Settings(**changes))
    groups = IdentityIndex.of_sizes(np.array([len(each) for each in folders]))
    return clean_source(np.concatenate(folders), groups, np.ones(groups.starts[-1], bool), rules)


def fates(folders, **changes):
    """Each folder's fates, as a list."""
    ends = np.cumsum([len(each) for each in folders])[:-1]
    return [each.tolist() for each in np.split(cleaned(folders, **changes).fate, ends)]
