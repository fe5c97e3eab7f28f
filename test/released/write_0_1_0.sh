#!/usr/bin/env bash
# Write release_0_1_0.tar.gz, beside the new OUTPUT_DIRECTORY, for test_release_0_1_0.py.
# Put the voiceqa and python of release 0.1.0 on PATH.
# Usage: write_0_1_0.sh OUTPUT_DIRECTORY
set -euo pipefail

script_directory=$(cd "$(dirname "$0")" && pwd)
mkdir "$1" && cd "$1"
python "$script_directory/voices.py" .
for name in mini pvqd stn_dbs; do
    voiceqa new-recipe "copy_of_$name" --from "$name"
done
voiceqa new-recipe lab --audio audio --ratings ratings.csv --scale grade --classes diagnosis

# Remove absolute paths.
sed -i "s|$PWD|..|" lab/conf/corpus.yaml
# shellcheck disable=SC2016  # $PATH is literal
sed -i 's#|| PATH=.*#|| PATH=/opt/voiceqa/bin:$PATH#' ./*/path.sh

sed -i 's/^subsets:/&\n  - {name: vowel, title: vowel, utterances: vowel_takes}/' lab/conf/data.yaml
cat > lab/conf/network.yaml <<END
subsets: [vowel]
model: {lstm_size: 2}
training: {max_epochs: 3, batch_size: 2, learning_rate: 0.01}
END
cat > lab/conf/ridge.yaml <<END
subsets: [recording]
features:
  mel: false
  summaries:
    speech: [{model: openai/whisper-tiny, layers: [1]}]
    vowel: [{model: openai/whisper-tiny, layers: [1]}]
    copies: 0
END
cat > lab/conf/stopped.yaml <<END
base: network.yaml
training: {max_epochs: 30, stop_after_epochs: 30}
END
for name in network ridge; do
    lab/run.sh --conf "conf/$name.yaml" --nj 1
    voiceqa assess audio --model lab/exp/"$name"_*/model --output "${name}_ratings.csv"
done

voiceqa segment audio/*.wav --format csv > tasks.csv

# A run that is killed during training, and the history of the same run uninterrupted.
setsid lab/run.sh --conf conf/stopped.yaml --stage 4 &
timeout 600 bash -c 'until [ -e lab/exp/stopped_vowel/checkpoint.safetensors ]; do sleep 0.01; done'
kill -9 -- -$!
lab/run.sh --conf conf/stopped.yaml --stage 4 --stop_stage 4 --tag unbroken
mv lab/exp/stopped_unbroken_vowel/history.csv unbroken_history.csv

# The tests generate the corpus again, and need only the clean summaries.
rm -r audio ratings.csv lab/exp/{stopped_unbroken_vowel,log,figures} lab/dump/summaries-*/{*_alone,*_half}
find . \( -name .lock -o -name '*.tmp' -o -name __pycache__ \) -prune -exec rm -r {} +
tar --owner=0 --group=0 -czf ../release_0_1_0.tar.gz -- *
