"""Statistics on numpy alone, which the recipes' scoring and the plain install's reports share.

A statistic that the data leave undefined is NaN, and raises no error.
"""
