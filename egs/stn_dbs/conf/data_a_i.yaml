# For cases with only /a/ and /i/.
base: data.yaml
subsets:
  - {title: /a/ + /i/, utterances: composed_vowels, vowels: [a, i]}
