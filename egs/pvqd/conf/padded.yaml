# Whisper as the authors ran it: every utterance padded to 30 s. Ten times slower, so /a/ only.
base: proposal.yaml
subsets: [vowel]
features:
  asr: {pad_to_30s: true}
