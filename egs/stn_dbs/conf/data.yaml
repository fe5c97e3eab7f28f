# Section 3.1.2: each /a/ repetition, followed by the other vowels, is one utterance.
seed: 0
subsets:
  - {title: vowels, utterances: composed_vowels, vowels: [a, i, u, e, o]}
split: {train: 60, dev: 20, test: 17, balance_on: grade}
