"""From lavaan syntax or a JSON spec to a parameter table, equations and instruments."""
