"""Download the measured impulse responses that the bundled model is trained with.

Usage: python training_rooms.py OUTPUT_DIRECTORY

They are 44 rooms of homes and shops from Conner's Impulse Response Library (MIT licence). Each is
stored at 16 kHz, from 2 ms before its peak and for 1 s.
"""

import os
import re
import sys
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import numpy as np
from tqdm import tqdm

from voiceqa.audio.io import SAMPLE_RATE, read_audio, write_audio
from voiceqa.data.download import fetch_json
from voiceqa.downloading import stream_bytes
from voiceqa.errors import VoiceqaError
from voiceqa.files import write_bytes

REPOSITORY = "itsmusician/IR-Library"
LEAD_SAMPLES = 32
# The library moves its files between versions, so they are found by their normalised names.
ROOM_NAMES = """
13th_century_venetian_home ancient_wand_shop arroyo_house_living_room_close_a
arroyo_house_living_room_close_b arroyo_house_living_room_far_a arroyo_house_living_room_mid_a
college_house_bedroom_stereo_1 college_house_bedroom_stereo_2 college_house_foyer_stairwell
college_house_living_room_doorway college_house_living_room_front college_house_living_room_left
college_house_living_room_rear college_house_living_room_right college_house_master_bathroom
college_house_master_bedroom college_house_master_bedroom_light_treatment college_house_office
colonial_bedroom_light_treatment colonial_bedroom_mid_treatment colonial_bedroom_no_treatment
craft_coffee_shop_afar gold_coffee_shop_bathroom_closed gold_coffee_shop_bathroom_open
gold_coffee_shop_quiet_room_diffuse lux_hotel_bathroom old_home_guest_bath
old_home_guest_bath_towel_closet old_home_hallway_far old_home_hallway_near old_home_living_room
ranch_house_bathroom_1_a ranch_house_bathroom_1_b ranch_house_bedroom_a ranch_house_hall_1_a_closed
ranch_house_hall_1_a_open ranch_house_hall_1_b_closed ranch_house_hall_1_b_open
ranch_house_open_living_room reflective_half_bathroom tall_coffee_shop_distant
tall_coffee_shop_lobby unknown_house_1_lobby villa_10_hall_distant
"""


def download_rooms(output_directory: Path) -> None:
    """Write `<name>.wav` for each of `ROOM_NAMES`. The directory appears only when complete."""
    if output_directory.exists():
        return
    file_server = os.environ.get("GITHUB_RAW_SERVER", "https://raw.githubusercontent.com")
    partial_directory = output_directory.with_suffix(".part")
    for name, remote_path in tqdm(_find_remote_paths().items(), "Downloading rooms", unit="file"):
        path = partial_directory / f"{name}.wav"
        if not path.exists():
            original_path = partial_directory / "original"
            url = f"{file_server}/{REPOSITORY}/HEAD/{quote(remote_path)}"
            write_bytes(original_path, b"".join(stream_bytes(url)))
            rir = read_audio(original_path)
            start = max(0, int(np.abs(rir).argmax()) - LEAD_SAMPLES)
            write_audio(path, 0.9 * rir[start : start + SAMPLE_RATE] / np.abs(rir).max())
    (partial_directory / "original").unlink(missing_ok=True)
    partial_directory.rename(output_directory)


def _find_remote_paths() -> dict[str, str]:
    """Map each of `ROOM_NAMES` to its path in the repository."""
    api_server = os.environ.get("GITHUB_API_SERVER", "https://api.github.com")
    tree = fetch_json(f"{api_server}/repos/{REPOSITORY}/git/trees/HEAD?recursive=1")["tree"]
    paths = {
        "_".join(re.findall("[a-z0-9]+", path.stem.lower())): str(path)
        for path in (PurePosixPath(entry["path"]) for entry in tree)
        if path.parts[0] == "Rooms" and path.suffix == ".wav" and not path.name.startswith(".")
    }
    names = ROOM_NAMES.split()
    if missing := [name for name in names if name not in paths]:
        raise VoiceqaError(f"the repository lacks {len(missing)} rooms, such as {missing[0]}")
    return {name: paths[name] for name in names}


if __name__ == "__main__":
    try:
        download_rooms(Path(sys.argv[1]))
    except VoiceqaError as error:
        sys.exit(
            f"error: the download of the training rooms failed ({error}). Run again to resume it, "
            f"or set TRAINING_ROOMS to a directory of rooms from https://github.com/{REPOSITORY}"
        )
