"""Models as programs: rules, weighted sums, networks and sums of trees."""

# ruff: noqa: F401  Other packages import these names from here.
from proxylens.program.ensemble import Ensemble, Tree
from proxylens.program.features import Features, Inputs
from proxylens.program.heads import Blend, Choice, Cutoff, Head, Quantity
from proxylens.program.model import Program, Run, Task
from proxylens.program.network import Linear, Network
from proxylens.program.opaque import Opaque
from proxylens.program.rules.rule import Rule, RuleRun, parse_rule
from proxylens.program.scorer import Freedom, ScoredRun, Scorer, TreeRun
