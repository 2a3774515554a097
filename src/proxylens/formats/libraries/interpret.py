"""interpret's explainable boosting machines.

The library computes each term. It becomes a feature with weight 1, or 0 once removed.
"""

import numpy as np
from scipy import sparse

from proxylens.formats.adapter import Adapter, Fitting, unless_numbered
from proxylens.formats.libraries.sklearn.linear import linear_body, term_weights
from proxylens.formats.model_file import Estimator
from proxylens.formats.pipeline.lineage import Matrix, Need, Reads, Sample
from proxylens.program import Features, Linear, Quantity


class ExplainableAdapter(Adapter):
    fitting = Fitting(takes_offset=True)

    def __init__(self, estimator: Estimator) -> None:
        super().__init__(estimator)
        names = list(estimator.feature_names_in_)
        self.width, self._scores = len(names), np.size(estimator.intercept_)
        self.names = unless_numbered(names, "feature_{:04d}")
        if estimator.link_ in ("logit", "mlogit"):
            self.head = self.classifier(estimator.classes_, "logit", self._scores)
        elif estimator.link_ in ("identity", "log"):
            objective = str(getattr(estimator, "objective", ""))
            power = 2.0 if "gamma" in objective else 1.0
            if "tweedie" in objective:
                power = float(objective.partition("=")[2] or 1.5)
            self.head = Quantity("log", power) if estimator.link_ == "log" else Quantity()
        else:
            self.refuse(f"the link {estimator.link_}")
        live = np.array([scores.any() for scores in estimator.term_scores_])
        self.body = linear_body(term_weights(live, self._scores), np.ravel(estimator.intercept_))

    def expected(self, position: int) -> Need:
        bins = self.estimator.bins_[position]
        if not bins:
            return "any"
        return list(bins[0]) if isinstance(bins[0], dict) else "number"

    def monotone(self) -> dict[int, int] | None:
        """A constrained term keeps its direction for as long as its factor is not negative."""
        if not hasattr(self.estimator, "monotone_constraints"):
            return None  # A merged model has lost the settings of its parts.
        signs = self.estimator.monotone_constraints
        if signs is None:
            return {}
        return {i: 1 for i, term in enumerate(self.reads(None)) if any(signs[k] for k in term)}

    def reads(self, given: Sample | None) -> Reads:
        return [tuple(term) for term in self.estimator.term_features_ for _ in range(self._scores)]

    def features(self, x: Matrix) -> Features:
        terms = self.estimator.eval_terms(x.toarray() if sparse.issparse(x) else x)
        return Features(terms.reshape(len(terms), -1))

    def write(self, copy: Estimator, body: Linear) -> None:
        factors = body.weights.reshape(len(body.weights), -1).sum(axis=1).reshape(-1, self._scores)
        for term, factor in enumerate(factors):
            # The bags and deviations feed the explanations, which must not go on showing the term.
            for name in ("term_scores_", "bagged_scores_", "standard_deviations_"):
                if (tables := getattr(copy, name, None)) and tables[term] is not None:
                    tables[term] = tables[term] * (abs(factor) if "deviations" in name else factor)
        as_array = np.ndim(copy.intercept_)
        copy.intercept_ = np.ravel(body.intercept) if as_array else float(body.intercept)
