"""The GRBAS and CAPE-V scales, each with its (minimum, maximum) rating."""

GRBAS = dict.fromkeys(("grade", "roughness", "breathiness", "asthenia", "strain"), (0.0, 3.0))
CAPEV = {
    f"capev_{name}": (0.0, 100.0)
    for name in ("severity", "roughness", "breathiness", "strain", "pitch", "loudness")
}
# The letters of notations such as G2R1B2A0S1. RBH's H, for hoarseness, is the overall grade.
LETTERS = {name[0]: name for name in GRBAS} | {"h": "grade", "i": "instability"}


def title_of(scale: str) -> str:
    """Return a scale's display name, such as `Grade` or `CAPE-V severity`."""
    if scale in CAPEV:
        return scale.replace("capev_", "CAPE-V ")
    return scale.capitalize() if scale in GRBAS else scale
