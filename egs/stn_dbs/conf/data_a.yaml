# For cases with only /a/, such as the substitute corpus made from all of PVQD's /a/ repetitions.
base: data.yaml
subsets:
  - {title: /a/, utterances: composed_vowels, vowels: [a]}
