# What `run.sh --table NAME` trains and prints. `paper` holds the figures of Dang et al. (2024):
# for each subset, the table's metrics at utterance level and then at patient level.
tables:
  "1":
    title: "Table 1: the sets"
    layout: sizes
    subsets: [speech, vowel]
    paper:
      speech: [945, 180, 305, 54, 313, 60]
      vowel: [196, 180, 58, 53, 66, 56]

  "2":
    title: "Table 2: Grade, against the baselines"
    note: The paper doesn't describe its three baselines, so these are our reading of them.
    spread: true
    main_row: -1
    figures: [scatter, cases, curves, layer_weights]
    rows:
      - label: wav2vec2
        conf: wav2vec2.yaml
        paper:
          speech: [0.239, 0.882, 0.762, 0.188, 0.900, 0.791]
          vowel: [0.422, 0.663, 0.620, 0.429, 0.687, 0.694]
      - label: wav2vec2 + FFNet
        conf: wav2vec2_ffnet.yaml
        paper:
          speech: [0.208, 0.887, 0.782, 0.166, 0.901, 0.802]
          vowel: [0.427, 0.753, 0.706, 0.445, 0.766, 0.749]
      - label: OAPVNet
        conf: ssl.yaml
        paper:
          speech: [0.201, 0.887, 0.794, 0.141, 0.912, 0.817]
          vowel: [0.361, 0.742, 0.645, 0.393, 0.745, 0.675]
      - label: Proposal
        conf: proposal.yaml
        paper:
          speech: [0.171, 0.892, 0.806, 0.136, 0.908, 0.827]
          vowel: [0.264, 0.777, 0.679, 0.276, 0.790, 0.746]

  "3":
    title: "Table 3: all five GRBAS scales"
    note: >-
      The ICCs are one-way ICC(1,k) over the patients of all three sets. The paper's are the
      corpus's published intra-rater figures.
    spread: true
    figures: [scatter]
    rows:
      - label: Grade (G)
        conf: grbas.yaml
        scale: grade
        paper_icc: 0.905
        paper:
          speech: [0.192, 0.881, 0.773, 0.160, 0.895, 0.798]
          vowel: [0.313, 0.730, 0.583, 0.325, 0.750, 0.662]
      - label: Rough (R)
        conf: grbas.yaml
        scale: roughness
        paper_icc: 0.846
        paper:
          speech: [0.266, 0.707, 0.604, 0.237, 0.717, 0.635]
          vowel: [0.263, 0.614, 0.514, 0.287, 0.626, 0.583]
      - label: Breathy (B)
        conf: grbas.yaml
        scale: breathiness
        paper_icc: 0.884
        paper:
          speech: [0.189, 0.864, 0.741, 0.158, 0.880, 0.750]
          vowel: [0.302, 0.726, 0.543, 0.338, 0.737, 0.622]
      - label: Asthenic (A)
        conf: grbas.yaml
        scale: asthenia
        paper_icc: 0.892
        paper:
          speech: [0.124, 0.894, 0.803, 0.104, 0.900, 0.832]
          vowel: [0.249, 0.745, 0.492, 0.281, 0.749, 0.540]
      - label: Strained (S)
        conf: grbas.yaml
        scale: strain
        paper_icc: 0.862
        paper:
          speech: [0.455, 0.348, 0.404, 0.423, 0.411, 0.461]
          vowel: [0.377, 0.360, 0.376, 0.439, 0.323, 0.339]

  "4":
    title: "Table 4: feature ablations"
    note: >-
      Where the SSL encoder below is facebook/wav2vec2-base-960h, mind that it was fine-tuned for
      ASR: the table then doesn't set ASR against pure SSL, as the paper's does.
    metrics: [mse, pcc]
    rows:
      - label: ASR + SSL + Mel
        conf: proposal.yaml
        paper: {speech: [0.171, 0.892, 0.136, 0.908], vowel: [0.264, 0.777, 0.276, 0.790]}
      - label: ASR + Mel
        conf: asr_mel.yaml
        paper: {speech: [0.182, 0.889, 0.150, 0.904], vowel: [0.297, 0.746, 0.319, 0.757]}
      - label: ASR
        conf: asr.yaml
        paper: {speech: [0.188, 0.886, 0.152, 0.901], vowel: [0.472, 0.632, 0.502, 0.673]}
      - label: SSL + Mel
        conf: ssl_mel.yaml
        paper: {speech: [0.183, 0.894, 0.146, 0.910], vowel: [0.562, 0.561, 0.632, 0.576]}
      - label: SSL
        conf: ssl.yaml
        paper: {speech: [0.202, 0.876, 0.165, 0.892], vowel: [0.589, 0.552, 0.667, 0.555]}

  improved:
    title: The improved network against the paper's, frozen
    metrics: [mse, pcc]
    as_paper: false
    figures: [scatter]
    rows:
      - {label: Proposal, conf: proposal.yaml}
      - {label: Improved, conf: improved.yaml}

  improved_steps:
    title: From the paper's network to the improved one
    note: Each row adds one departure to those above it.
    layout: intervals
    as_paper: false
    rows:
      - {label: Proposal, conf: proposal.yaml}
      - {label: Whisper alone, conf: asr.yaml}
      - {label: Layers 1-6, conf: improved_1_layers.yaml}
      - {label: A linear probe of the means, conf: improved_2_probe.yaml}
      - {label: SD pooling too, conf: improved_3_std.yaml}
      - {label: A sigmoid output, conf: improved_4_sigmoid.yaml}
      - {label: Feed-forward activations, conf: improved_5_ffn.yaml}
      - {label: All five scales, conf: improved_6_scales.yaml}
      - {label: Speed perturbation, conf: improved.yaml}

  layers:
    title: The first six layers against the last six
    metrics: [mse, pcc]
    rows:
      - {label: Layers 7-12, conf: proposal.yaml}
      - {label: Layers 1-6, conf: first_layers.yaml}

  kfold:
    title: The proposal by cross-validation
    figures: [scatter]
    rows:
      - {label: 5-fold, conf: proposal_kfold.yaml}

  whole:
    title: Training on crops or on whole utterances, by cross-validation
    metrics: [mse, pcc]
    as_paper: false
    rows:
      - {label: Crops of 1 s, conf: proposal_kfold.yaml}
      - {label: Whole utterances, conf: proposal_whole.yaml}

  sites:
    title: The proposal on a site that it has never heard
    rows:
      - {label: One site left out, conf: proposal_sites.yaml}
      - {label: 5-fold, conf: proposal_kfold.yaml}

  padding:
    title: Whisper padded to 30 s, on /a/
    subsets: [vowel]
    as_paper: false
    rows:
      - {label: Unpadded, conf: proposal.yaml}
      - {label: Padded, conf: padded.yaml}

  padding_kfold:
    title: Whisper padded to 30 s, on /a/, by cross-validation
    subsets: [vowel]
    as_paper: false
    rows:
      - {label: Unpadded, conf: proposal_kfold.yaml}
      - {label: Padded, conf: padded_kfold.yaml}

  fine_tuning:
    title: Fine-tuning Whisper-tiny
    note: Both rows use the paper's SGD at 1e-4 with batches of one, for at most 15 epochs.
    figures: [curves]
    as_paper: false
    rows:
      - {label: Frozen, conf: tiny_frozen.yaml}
      - {label: Fine-tuned, conf: tiny_fine_tuned.yaml}

  default:
    title: The default model
    note: >-
      These are development estimates: the design was chosen on the same patients
      (docs/default_model.md). The paper's model has the folds of the first repeat, and differences
      are taken on those.
    layout: intervals
    as_paper: false
    figures: [scatter]
    rows:
      - {label: Default, conf: default.yaml}
      - {label: Default with one site left out, conf: default_sites.yaml}
      - {label: The paper's model, conf: proposal_kfold.yaml}
