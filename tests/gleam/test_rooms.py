"""The paper and the default know nothing of each other, and what they share lies below both."""

from tests.test_layers import ROOT, imports

GLEAM = ROOT / "estimators" / "gleam"
BASICS = {"inputs", "numerics", "rows", "scores", "settings", "warps"}
MAY_IMPORT = {
    "summaries": BASICS,
    "density": BASICS | {"summaries"},
    "fit": BASICS | {"summaries", "density"},
    "paper": BASICS | {"summaries", "density"},
}


def rooms_used_by(path):
    names = (name for name in imports(path) if name[:3] == ["densiflow", "estimators", "gleam"])
    return {name[3] for name in names}


def test_each_room_imports_only_from_below():
    for room, below in MAY_IMPORT.items():
        used = set().union(*map(rooms_used_by, (GLEAM / room).glob("*.py")))
        assert used and used <= below | {room}, room
    for name in BASICS:
        assert rooms_used_by(GLEAM / f"{name}.py") <= BASICS, name


def test_only_one_module_chooses_between_the_two():
    choosers = {path.stem for path in GLEAM.glob("*.py") if rooms_used_by(path) & {"fit", "paper"}}
    assert choosers == {"parts"}
