"""Stage 6: metrics, intervals, tables and figures."""
