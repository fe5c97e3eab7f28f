# The paper's PVQD-S and PVQD-A (section 3.1.1). All subsets share one patient split.
seed: 0
subsets:
  - {name: speech, title: PVQD-S, utterances: speech_chunks, chunk_seconds: [2, 3, 4]}
  - {name: vowel, title: PVQD-A, utterances: vowel_takes, vowels: [a]}
  # For the default model, which runs its own task detection.
  - {name: recording, title: PVQD, utterances: recordings}
split: {train: 180, dev: 54, test: 60, balance_on: grade}
baselines: [acoustics]
# A packed model's reports show each rating and measure against the reference range of this group.
reference: {column: complaint, value: absent, title: speakers without a voice complaint}
