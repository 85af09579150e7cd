"""Decides what the class names of a COCO or YOLO set stand for."""

import re
import unicodedata
from collections.abc import Collection

from surg_perception.datasets.manifest import NOT_AN_INSTRUMENT
from surg_perception.datasets.options import OPTIONS_FILE, DatasetOptions
from surg_perception.errors import UserError

GAUZE, TIP, UNTYPED = "gauze", "tip", "instrument"
NOT_INSTRUMENTS = frozenset({GAUZE, TIP, NOT_AN_INSTRUMENT})
_SYNONYMS = {
    "(surgical_)?(gauze|swab)s?": GAUZE,
    "(surgical_)?(tool|instrument)s?": UNTYPED,
    "specimen_?bag": NOT_AN_INSTRUMENT,
}
_MAX_TYPE_LENGTH = 40
_BACKGROUND = {"background", "bg", "ignore", "void", "unlabeled", "unlabelled"}
# An instrument's name ends in one of these: a liver_retractor is one, and a grasper_tip is not.
_INSTRUMENT = re.compile(
    r"(other|unknown|.*(grasper|prograsp|forceps|bipolar|monopolar|hook|scissor|shear|clipper"
    r"|applier|applicator|irrigator|irrigation|suction|aspirator|driver|holder|stapler|dissector"
    r"|retractor|sealer|ligasure|harmonic|scalpel|knife|cautery|spatula|probe|clamp|maryland"
    r"|cadiere|snare|cannula|handpiece|tweezer|_tool|_instrument))s?(_?(\d+|left|right))?"
)


def plain_name(name: object) -> str:
    text = unicodedata.normalize("NFC", str(name))  # an accent can be spelt in two ways
    plain = re.sub(r"[\s-]+", "_", text.strip().lower()).strip("_")
    return next((to for pattern, to in _SYNONYMS.items() if re.fullmatch(pattern, plain)), plain)


def is_known(name: str) -> bool:
    return name in NOT_INSTRUMENTS or name == UNTYPED or bool(_INSTRUMENT.fullmatch(name))


def type_name(text: str) -> str:
    """A typed instrument type, as datasets and results spell it. Empty text means no type."""
    name = plain_name(text) or UNTYPED
    if name in NOT_INSTRUMENTS or name in _BACKGROUND:
        raise UserError(f"{name} cannot be an instrument's type")
    # The first character rules out a spreadsheet's formulas.
    if not (name[0].isalnum() and name.isprintable() and len(name) <= _MAX_TYPE_LENGTH):
        raise UserError(
            f"a type starts with a letter or digit, and has at most {_MAX_TYPE_LENGTH} characters"
        )
    return name


def labelled_classes(
    declared: Collection[str], used: Collection[str], options: DatasetOptions
) -> set[str]:
    """The classes to learn from. A frame without such a shape is taken to show none."""
    dropped = _BACKGROUND | set(map(plain_name, options.ignore_classes))
    instruments = set(map(plain_name, options.instrument_classes))
    kept = set(used) - dropped
    if unknown := sorted(name for name in kept - instruments if not is_known(name)):
        raise UserError(
            f"the class(es) {', '.join(unknown):.200} may not be instruments: list each under "
            f"`instrument_classes:` or `ignore_classes:` in {OPTIONS_FILE}"
        )
    # Declared gauze counts even if it is never used, since many operations have none. A declared
    # instrument that is never used was probably not labelled.
    return kept | (({GAUZE} & set(declared)) - dropped)
