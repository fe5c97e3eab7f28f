"""A study's statistics: each measure by visit and group, and the model's agreement with raters."""
