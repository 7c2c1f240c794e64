"""From YAML files and overrides to plain, checked `Settings`."""
