"""The default model: ridge regression on a visit's pooled features. See docs/default_model.md."""
