"""Reading tables, and matching their columns to what a model expects."""

# ruff: noqa: F401  Other packages import these names from here.
from proxylens.tables.columns import Column, Table, fold_name, with_missing
from proxylens.tables.load import load_table
from proxylens.tables.spellings import Spellings, fold_text
from proxylens.tables.values import is_number, numbers
