"""YAML files and options, validated into frozen values."""
