"""The rule language: its syntax, types and compiler."""
