"""The web application behind `voiceqa serve`, and the clinic directory that stores its data."""
