"""Score a model on the Saarbrücken Voice Database's sentences: disordered against healthy.

The healthy speakers are far younger, so speakers are compared only within a decade of age.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from voiceqa import Assessor

MIN_SPEAKERS = 10  # of each group, in a decade


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("svd", type=Path, help="a directory with sessions.csv and audio/")
    parser.add_argument("--model", default="bundled")
    options = parser.parse_args()
    sessions = pd.read_csv(options.svd / "sessions.csv")
    sessions["file"] = [
        options.svd / f"audio/{session}-phrase.flac" for session in sessions["session"]
    ]
    sessions = sessions[sessions["file"].map(Path.exists)]
    results = Assessor(options.model).assess_each(sessions["file"])
    sessions["grade"] = [
        result.ratings["grade"].value if result.ok else np.nan for result in results
    ]
    rated = sessions.dropna(subset="grade").assign(is_healthy=sessions["group"] == "healthy")
    aucs = {
        int(decade_index) * 10: roc_auc_score(~decade["is_healthy"], decade["grade"])
        for decade_index, decade in rated.groupby(rated["age"] // 10)
        if min(decade["is_healthy"].sum(), (~decade["is_healthy"]).sum()) >= MIN_SPEAKERS
    }
    print(f"Rated: {len(rated)} of {len(sessions)}")
    false_positive_rate = (rated.query("is_healthy")["grade"] >= 1).mean()
    print(f"Healthy speakers given Grade 1 or more: {false_positive_rate:.1%}")
    for age, auc in aucs.items():
        print(f"AUC at ages {age} to {age + 9}: {auc:.3f}")
    print(f"Mean AUC of these decades: {np.mean(list(aucs.values())):.3f}")


if __name__ == "__main__":
    main()
