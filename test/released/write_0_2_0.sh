#!/usr/bin/env bash
# Write release_0_2_0.tar.xz, beside the new OUTPUT_DIRECTORY, for test_release_0_2_0.py.
# Put the voiceqa and python of release 0.2.0 (commit 5f19b0a, with PyAV 18) on PATH.
# Usage: write_0_2_0.sh OUTPUT_DIRECTORY
set -euo pipefail

script_directory=$(cd "$(dirname "$0")" && pwd)
mkdir "$1" && cd "$1"
python "$script_directory/voices.py" .

for name in mini pvqd stn_dbs; do
    voiceqa new-recipe "copy_of_$name" --from "$name"
done
voiceqa new-recipe generated --audio audio --ratings ratings.csv --scale grade --classes diagnosis
sed -i "s|$PWD|..|" generated/conf/corpus.yaml
# shellcheck disable=SC2016  # $PATH is literal
sed -i 's#|| PATH=.*#|| PATH=/opt/voiceqa/bin:$PATH#' ./*/path.sh

# `generated` stays as new-recipe wrote it. The experiments run in two copies.
cp -a generated builtin
cp -a generated plugins

cat > builtin/conf/network.yaml <<END
subsets: [vowel]
features: {asr: {model: openai/whisper-tiny, layers: [1]}}
model: {adapter_size: 4, lstm_size: 2}
training: {max_epochs: 4, batch_size: 2, learning_rate: 0.02}
evaluation: {protocol: kfold, folds: 2}
END
cat > builtin/conf/ridge.yaml <<END
subsets: [recording]
features: {mel: false, summaries: {blocks: [periodicity], copies: 2}}
evaluation: {protocol: kfold, folds: 3}
END
# Its feature cache takes 9 MB, so the archive omits that.
cat > builtin/conf/whisper.yaml <<END
subsets: [recording]
features:
  mel: false
  summaries:
    speech: [{model: openai/whisper-tiny, layers: [1]}]
    vowel: [{model: openai/whisper-tiny, layers: [1]}]
    copies: 0
END
# Of the next two experiments, the archive retains only the packed models.
cat > builtin/conf/linear.yaml <<END
subsets: [vowel]
model: {head: pooled_linear}
training: {max_epochs: 4, batch_size: 2, learning_rate: 0.003}
END
cat > builtin/conf/classifier.yaml <<END
base: linear.yaml
scales: [diagnosis]
classes: {names: [healthy, disordered]}
model: {head: pooled_ffnet, ffnet_size: 4}
training: {loss: cross_entropy}
END

# The examples of docs/extending.md, and a prepare.py after docs/own_corpus.md.
cat > plugins/local/parts.py <<'END'
import torch
from torch import nn


class AttentivePooling(nn.Module):
    def __init__(self, model, features, sizes, outputs):
        super().__init__()
        size = sum(sizes[kind] * len(layers) for kind, layers in features.layers.items())
        self.dropout = nn.Dropout(model.dropout)
        self.score, self.output = nn.Linear(size, 1), nn.Linear(size, outputs)

    def forward(self, features):
        frames = torch.cat([layer for layers in features.values() for layer in layers], dim=2)
        return self.output(self.dropout((self.score(frames).softmax(dim=1) * frames).sum(dim=1)))


def huber(predicted, labels):
    is_rated = ~labels.isnan()
    return nn.functional.huber_loss(predicted[is_rated], labels[is_rated], delta=0.5)
END
cat > plugins/local/tilt.py <<'END'
import numpy as np


def open_tilt(encoders, use_gpu):
    def extract(audio):
        power = np.abs(np.fft.rfft(np.concatenate(audio.pieces))) ** 2
        return 10 * np.log10([band.mean() + 1e-9 for band in np.array_split(power, 8)])

    return extract
END
cat > plugins/local/prepare.py <<'END'
from pathlib import Path

import pandas as pd

from voiceqa.data.datadir import RATING_COLUMNS, Corpus, DataDir, Utterance
from voiceqa.data.spreadsheets import read_rows

CORPUS = Corpus(name="Synthetic voices", scales={"grade": (0, 3)})


def prepare(source: str) -> DataDir:
    recordings = [
        Utterance(path.stem, path.stem, path, patient=path.stem, visit=path.stem)
        for path in sorted(Path("../audio").glob("*.wav"))
    ]
    ratings = [
        (row.cells["file"], "grade", "1", 1, row.rating("grade", 0, 3))
        for row in read_rows(Path("../ratings.csv"), ["file", "grade"])
    ]
    visits = pd.DataFrame({"visit": [recording.visit for recording in recordings], "site": "all"})
    return DataDir(CORPUS, recordings, visits, pd.DataFrame(ratings, columns=RATING_COLUMNS))
END
cat > plugins/conf/attentive.yaml <<END
subsets: [vowel]
features: {mel: true}
model: {head: "local/parts.py:AttentivePooling"}
training: {loss: "local/parts.py:huber", learning_rate: 0.003, max_epochs: 4, average_epochs: 2}
END
cat > plugins/conf/tilt.yaml <<END
subsets: [recording]
features:
  mel: false
  summaries: {blocks: [periodicity, "local/tilt.py:open_tilt"], copies: 0}
ridge: {block_weights: {"local/tilt.py:open_tilt": 0.1}}
END

pids=()
start_experiment() {
    local recipe=$1 name=$2
    shift 2
    "$recipe/run.sh" --conf "conf/$name.yaml" --nj 1 "$@" &
    pids+=($!)
}

plugins/run.sh --conf conf/tilt.yaml --nj 1
builtin/run.sh --conf conf/ridge.yaml --nj 1
start_experiment plugins attentive --stage 3
start_experiment builtin network --stage 3
start_experiment builtin whisper --stage 3 --dumpdir dump_whisper
for name in linear classifier; do
    start_experiment builtin $name --stage 3 --dumpdir ../dump --expdir ../exp
done
for pid in "${pids[@]}"; do
    wait "$pid"
done

mkdir expected
voiceqa segment audio/p{00,12,23}.wav --format csv > expected/segments.csv
for model in builtin/exp/*/model plugins/exp/*/model exp/*/model; do
    voiceqa assess audio/p{00,12,23}.wav --segments expected/segments.csv --model "$model" \
        --allow_code --format json > "expected/$(basename "$(dirname "$model")").json"
done
mkdir models
for model in exp/*/model; do
    mv "$model" "models/$(basename "$(dirname "$model")")"
done

model=builtin/exp/whisper_recording/model
python "$script_directory/write_clinic.py" clinic $model audio > expected/clinic.json
voiceqa assess --visits clinic/visits.csv --segments clinic/segments.csv --model $model \
    --format csv > expected/clinic_ratings.csv

# The tests generate the corpus again. Logs hold absolute paths.
rm -r audio ratings.csv dump exp builtin/dump_whisper {builtin,plugins}/exp/{log,figures}
find . \( -name .lock -o -name '*.tmp' -o -name __pycache__ \) -prune -exec rm -r {} +
{ grep -rIlZF "$PWD" . || true; } | xargs -0r sed -i "s|$PWD|/home/user/project|g"
tar --owner=0 --group=0 --sort=name -cJf ../release_0_2_0.tar.xz -- *
