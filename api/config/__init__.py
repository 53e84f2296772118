"""Config files: several models, their data and their outputs, in TOML, YAML or JSON."""
