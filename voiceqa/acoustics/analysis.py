"""Run the acoustic analysis in this process or in a worker. Praat is imported on first use."""

from voiceqa.acoustics.measures import AcousticInput, AcousticResult
from voiceqa.parallel import get_thread_count


def run_acoustic_analysis(
    acoustic_input: AcousticInput, *, use_subprocess: bool = False
) -> AcousticResult:
    """Compute every measure in `MEASURES`. Requires the `praat` extra.

    Args:
        acoustic_input: The speech and vowel audio of one visit.
        use_subprocess: Run in a pool of worker processes. Praat holds the GIL, so concurrent
            calls from threads are parallel only with this option.
    """
    from voiceqa.acoustics.praat import compute_praat_measures

    if not use_subprocess:
        return compute_praat_measures(acoustic_input)
    import loky  # unlike multiprocessing, it needs no `__main__` guard

    try:
        executor = loky.get_reusable_executor(get_thread_count())
        return executor.submit(compute_praat_measures, acoustic_input).result()
    except loky.BrokenProcessPool:
        # A worker crash fails every pending call. Retried in isolation, only its cause fails again.
        with loky.ProcessPoolExecutor(1) as executor:
            return executor.submit(compute_praat_measures, acoustic_input).result()
