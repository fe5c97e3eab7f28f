"""Read users' tables of ratings and visits, and infer their schemas."""
