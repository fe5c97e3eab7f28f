"""The `browser` fixture. A conftest.py whose tests need it imports it from here."""

import os
import shutil

import numpy as np
import pytest
import soundfile

from voiceqa.audio.synthesis import random_voice, sustain

CHROMIUM_FLAGS = ["--disable-gpu", "--lang=en-US", "--use-fake-device-for-media-stream"]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Chromium, with a fake microphone that repeats a synthetic /a/."""
    from playwright.sync_api import Error, sync_playwright  # not in the plain install

    rng = np.random.default_rng(0)
    vowel = sustain(random_voice(1, rng), "a", 3, rng)
    audio_path = tmp_path_factory.mktemp("microphone") / "a.wav"
    soundfile.write(audio_path, np.pad(0.3 * vowel / np.abs(vowel).max(), 2000), 16_000, "PCM_16")
    flags = [*CHROMIUM_FLAGS, f"--use-file-for-fake-audio-capture={audio_path}"]
    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=flags
            )
        except Error:
            if os.environ.get("CI"):
                raise
            pytest.skip("Chromium is not installed; see docs/development.md")
        yield chromium
        chromium.close()
