# shellcheck shell=bash
# The environment of a recipe. Source it from the recipe's directory: . ./path.sh

VOICEQA_ROOT=${VOICEQA_ROOT:-$(cd ../.. && pwd)}
# A checkout builds or updates tools/venv, unless another voiceqa on PATH can run recipes.
if [ -f "$VOICEQA_ROOT/tools/Makefile" ] && {
    [ "$(command -v voiceqa)" -ef "$VOICEQA_ROOT/tools/venv/bin/voiceqa" ] ||
        ! voiceqa ready 2>/dev/null
}; then
    make --silent -C "$VOICEQA_ROOT/tools" >&2
    PATH=$VOICEQA_ROOT/tools/venv/bin:$PATH
fi
export PATH

export LC_ALL=C PYTHONUTF8=1
export TQDM_MININTERVAL=1  # progress bars also go into logs
# Cap this timeout, in seconds: httpcore2 raises OverflowError from 2**31 ms.
[ "${HF_HUB_ETAG_TIMEOUT:-0}" -le 1000000 ] || export HF_HUB_ETAG_TIMEOUT=1000000
# Otherwise glibc unmaps every large tensor on free, and the next allocation page-faults again.
export MALLOC_MMAP_THRESHOLD_=1000000000 MALLOC_TRIM_THRESHOLD_=1000000000
