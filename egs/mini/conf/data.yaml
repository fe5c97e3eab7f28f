subsets:
  - {name: speech, title: speech, utterances: speech_chunks}
  - {name: vowel, title: vowel, utterances: vowel_takes}
  - {name: recording, title: recording, utterances: recordings}
