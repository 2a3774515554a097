"""Models as programs: rules, weighted sums, networks and sums of trees."""

from proxylens.program.ensemble import Ensemble, Tree
from proxylens.program.features import Features, Inputs
from proxylens.program.heads import Blend, Choice, Cutoff, Head, Quantity
from proxylens.program.model import Program, Run, Task
from proxylens.program.network import Linear, Network
from proxylens.program.opaque import Opaque
from proxylens.program.rules.rule import Rule, RuleRun, parse_rule
from proxylens.program.scorer import Freedom, ScoredRun, Scorer, TreeRun

__all__ = [
    "Blend",
    "Choice",
    "Cutoff",
    "Ensemble",
    "Features",
    "Freedom",
    "Head",
    "Inputs",
    "Linear",
    "Network",
    "Opaque",
    "Program",
    "Quantity",
    "Rule",
    "RuleRun",
    "Run",
    "ScoredRun",
    "Scorer",
    "Task",
    "Tree",
    "TreeRun",
    "parse_rule",
]
