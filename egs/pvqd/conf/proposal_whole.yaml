# Trained on whole utterances until the dev loss stops falling, which takes about seven times as long.
base: proposal_kfold.yaml
training: {crop_seconds: null, max_epochs: 20, stop_after_epochs: 5}
