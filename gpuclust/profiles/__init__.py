"""Says what each cluster is, in the user's own units, categories and words.

    print(describe(customers, labels))

`_reading` turns the input into variables and texts. `_groups` numbers the clusters and sums over
them. Each kind of variable then has a summary in `_summaries`, and texts have one in `_terms`. A
summary holds arrays with a row for each cluster, so a million clusters cost no more than the rows
do: `_description` puts a cluster into words only when it is asked for. `Profiler` joins these
steps, and is what `describe`, the command and the study all call. `_scores` says of each row
what the fitted method knows of it.

Every `gpuclust cluster` loads this package, so `gpuclust.text` is imported only where it is used:
it takes a quarter of a second.
"""

from gpuclust.profiles._describe import describe
from gpuclust.profiles._description import Description, Profile
from gpuclust.profiles._profiler import Profiler
from gpuclust.profiles._scores import row_scores
from gpuclust.profiles._summaries import Trait

__all__ = ["Description", "Profile", "Profiler", "Trait", "describe", "row_scores"]
