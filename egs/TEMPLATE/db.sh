# shellcheck shell=bash
# Corpus paths. An environment variable of the same name takes precedence.

# The publisher's directory or zip, in WAV or FLAC. "downloads" fetches it into the recipe.
PVQD=${PVQD:-downloads}

# The default model's controls: OpenSLR's resource 101, unpacked. "downloads" fetches it.
SPEECHOCEAN762=${SPEECHOCEAN762:-downloads}

# Optional: directories of measured impulse responses, to train the default model with and to test
# it in. egs/pvqd/rebuild_bundled.sh downloads the bundled model's training rooms.
TRAINING_ROOMS=${TRAINING_ROOMS:-}
MEASURED_ROOMS=${MEASURED_ROOMS:-}

# Private: a directory laid out as in docs/stn_dbs.md.
STN_DBS=${STN_DBS:-}

# The directory into which stage 1 synthesises the mini corpus.
MINI=${MINI:-downloads}
