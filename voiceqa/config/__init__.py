"""The schemas of a recipe's YAML files, validated on loading."""
