"""Write a recipe's directory, which holds only configuration and calls the installed driver."""

import json
import logging
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import jinja2

from voiceqa.config.ridge import PooledFeaturesConfig
from voiceqa.data.datadir import Corpus, group_by_visit
from voiceqa.data.merging import CorporaConfig, merge_corpora
from voiceqa.data.sources import ORIGINAL_DIRECTORY_FILE
from voiceqa.data.table_corpus import build_corpus, build_recording_index, read_corpus_segments
from voiceqa.data.tables.corpus import collect_rated_visits
from voiceqa.data.tables.schema import SchemaOverrides
from voiceqa.data.tables.schema_inference import infer_corpus_config
from voiceqa.errors import VoiceqaError
from voiceqa.files import atomic_write_directory, read_text
from voiceqa.new_recipe.corpus_summary import build_corpus_profile
from voiceqa.new_recipe.preview import format_corpus_preview
from voiceqa.new_recipe.resources import RESOURCE_ROOT
from voiceqa.systems.model_package import open_model_package

log = logging.getLogger(__name__)

# Fitting time is cubic in the number of samples: visits times (1 + augmentations + crops).
TARGET_SAMPLE_COUNT = 6000
SMALL_CORPUS_VISITS = 400  # with fewer visits, cross-validation is repeated

_CHECKOUT_DRIVER = 'exec "$recipe/../TEMPLATE/driver.sh"'
_INSTALLED_DRIVER = '. "$recipe/path.sh"\nexec bash "$VOICEQA_ROOT/egs/TEMPLATE/driver.sh"'


def copy_recipe(name: str, directory: Path) -> None:
    """Copy the bundled recipe egs/<name> to `directory`, which must be new or empty."""
    _require_empty_directory(directory)
    source = RESOURCE_ROOT / "egs" / name
    paths = [*source.glob("conf/*"), *source.glob("local/*.py"), source / "run.sh"]
    files = {str(path.relative_to(source)): read_text(path) for path in paths}
    files["db.sh"] = read_text(RESOURCE_ROOT / "egs/TEMPLATE/db.sh")
    _write_files(files, directory)
    _log_run_commands(directory, [])


def write_corpus_recipe(
    audio_directory: Path,
    table_paths: list[Path],
    segments_path: Path | None,
    overrides: SchemaOverrides,
    directory: Path,
) -> None:
    """Infer a corpus's schema, validate the corpus, and write a recipe for it.

    Args:
        audio_directory: The recordings, or a Kaldi data directory.
        table_paths: The tables of ratings and metadata.
        segments_path: A table of annotated segments, which replace the detected ones.
        overrides: The user's overrides of the schema inference.
        directory: The recipe's directory, which must be new or empty.

    Raises:
        VoiceqaError: If the corpus is invalid or ambiguous. Nothing is written in that case.
    """
    _require_empty_directory(directory)
    recording_index = build_recording_index(
        audio_directory, allow_commands=overrides.allow_commands, join_files=overrides.join_files
    )
    config, sheets = infer_corpus_config(
        directory.resolve().name, audio_directory, recording_index, table_paths, overrides
    )
    config = config.model_copy(update={"segments": segments_path})
    visits = collect_rated_visits(config, recording_index, [sheet.rows for sheet in sheets])
    log.info("%s", format_corpus_preview(config, visits))
    if annotations := read_corpus_segments(config, recording_index):
        log.info("%s gives the tasks of %d of the recordings.", segments_path, len(annotations))
    visit_paths = [
        [entry.path for entry in visit.recordings] for visit in visits.values() if visit.recordings
    ]
    other_configs = _write_recipe(
        directory,
        build_corpus(config),
        visit_paths,
        metadata_columns={name for table in config.tables for name in table.details},
        data_module="table_corpus",
        corpus_file="conf/corpus.yaml",
        corpus_context={"corpus": config, "format_path": partial(_format_path, recipe=directory)},
    )
    log.info("To correct the inferred schema, see --help or edit conf/corpus.yaml.")
    _log_run_commands(directory, other_configs)


def write_combined_recipe(recipes: list[Path], directory: Path) -> None:
    """Write a recipe that merges the corpora of `recipes`, for leave-one-corpus-out evaluation."""
    _require_empty_directory(directory)
    data = merge_corpora(CorporaConfig(name=directory.resolve().name, recipes=tuple(recipes)))
    visit_paths = [
        [utterance.path for utterance in utterances]
        for utterances in group_by_visit(data.utterances).values()
    ]
    recipe_paths = [_format_path(recipe, directory) for recipe in recipes]
    other_configs = _write_recipe(
        directory,
        data.corpus,
        visit_paths,
        metadata_columns=set(data.visits.columns),
        data_module="merging",
        corpus_file="conf/corpora.yaml",
        corpus_context={"name": data.corpus.name, "recipes": recipe_paths},
    )
    _log_run_commands(directory, other_configs)


def _write_recipe(
    directory: Path,
    corpus: Corpus,
    visit_paths: list[list[Path]],
    *,
    metadata_columns: set[str],
    data_module: str,
    corpus_file: str,
    corpus_context: Mapping[str, object],
) -> list[str]:
    """Render the templates into `directory`, and return the runnable configs besides the default.

    Stage 1 reads `corpus_file`, which is rendered with `corpus_context`, through the `prepare`
    function of `voiceqa.data.<data_module>`.
    """
    bundled_metadata = open_model_package("bundled").metadata
    bundled_features = PooledFeaturesConfig.model_validate(bundled_metadata.settings)
    profile = build_corpus_profile(corpus, visit_paths, metadata_columns, bundled_metadata)
    # One experiment predicts all the numeric scales, and each class scale has its own.
    numeric_scales = [name for name in corpus.scales if name not in corpus.classes]
    class_scales = list(corpus.classes)
    default_scales = numeric_scales or [class_scales.pop(0)]
    max_augmentation_count = (TARGET_SAMPLE_COUNT // profile.visit_count - 1) * 2 // 3
    context = {
        "profile": profile,
        "corpus_file": corpus_file,
        "data_module": data_module,
        "encoders_by_task": bundled_features.encoders,
        "augmentation_count": max(1, min(bundled_features.copies, max_augmentation_count)),
        "repeat_count": 5 if profile.visit_count < SMALL_CORPUS_VISITS else 1,
        "scales": default_scales,
        "classes": corpus.classes.get(default_scales[0]),
    }
    other_configs = ["conf/adapt.yaml", "conf/paper.yaml"]
    if profile.shared_scales:
        other_configs.append("conf/bundled.yaml")
    base_files = ("run.sh", "db.sh", "local/prepare.py", "conf/data.yaml", "conf/default.yaml")
    files = {name: _render_template(name, context) for name in (*base_files, *other_configs)}
    for scale in class_scales:
        name = f"conf/classes_{scale}.yaml"
        class_context = {"scales": [scale], "classes": corpus.classes[scale]}
        files[name] = _render_template("conf/classes.yaml", class_context)
        other_configs.append(name)
    files[corpus_file] = _render_template(corpus_file, corpus_context)
    files["conf/as_paper.yaml"] = read_text(RESOURCE_ROOT / "egs/TEMPLATE/as_paper.yaml")
    files[ORIGINAL_DIRECTORY_FILE] = str(directory.resolve())
    _write_files(files, directory)

    rejected_configs = []
    if profile.bundled_rejection_reason:
        log.info("The bundled model can't be scored here: %s.", profile.bundled_rejection_reason)
        rejected_configs.append("conf/bundled.yaml")
    if profile.has_bundled_leakage:
        rejected_configs.append("conf/adapt.yaml")
    return [name for name in other_configs if name not in rejected_configs]


def _require_empty_directory(directory: Path) -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise VoiceqaError(f"{directory} exists already; name a new or empty directory")


def _log_run_commands(directory: Path, other_configs: Sequence[str]) -> None:
    script = shlex.quote(f"{directory}/run.sh")
    commands = [script, *(f"{script} --conf {shlex.quote(name)}" for name in other_configs)]
    log.info("Wrote %s. To run it:\n  %s", directory, "\n  ".join(commands))


def _format_path(path: Path, recipe: Path) -> str:
    """Return `path` relative to `recipe`, or absolute if their only common ancestor is the root."""
    path = _resolve_corpus_path(path)
    recipe = recipe.resolve()
    return os.path.relpath(path, recipe) if path.parts[:2] == recipe.parts[:2] else str(path)


def _resolve_corpus_path(path: Path) -> Path:
    """Resolve symbolic links, except in a Kaldi data/<set>: wav.scp is relative to its parents."""
    absolute = Path(os.path.normpath(path.absolute()))
    if not ((absolute / "wav.scp").is_file() and absolute.resolve() == path.resolve()):
        return path.resolve()
    kaldi_recipe = absolute.parent.parent
    return kaldi_recipe.resolve() / absolute.relative_to(kaldi_recipe)


def _write_files(files: dict[str, str], directory: Path) -> None:
    """Atomically write `files` (text by relative path), with the scripts that all recipes have."""
    bin_directory = shlex.quote(str(Path(sys.executable).parent))
    files = files | {
        "run.sh": files["run.sh"].replace(_CHECKOUT_DRIVER, _INSTALLED_DRIVER),
        "path.sh": _render_template("path.sh", {"bin_directory": bin_directory}),
        "cmd.sh": read_text(RESOURCE_ROOT / "egs/TEMPLATE/cmd.sh"),
    }
    with atomic_write_directory(directory) as temp_directory:
        for name, text in files.items():
            path = temp_directory / name
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        (temp_directory / "run.sh").chmod(0o755)


def _render_template(name: str, context: Mapping[str, object]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("voiceqa.new_recipe", "template"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["yaml"] = lambda value: json.dumps(value, ensure_ascii=False)
    return environment.get_template(f"{name}.jinja").render(context)
