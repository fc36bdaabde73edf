"""What each run in the saved home is asked, and what the scripted model says at each of its turns.

The same script plays a run before it is saved and after it is opened, so a saved case must keep its task and turns.
"""

import json
from typing import NamedTuple

from tests.support.scripted_model import Say, call

# Each word is in one owner's texts only, so that the bytes of a home can be searched for it.
ANN, BOB = "marzipan", "zeppelin"
SHARED_BY_ANN = "tamarind"
ERASED = "obsidian"  # Carol's, who was forgotten before the home was saved.
NORTH, SOUTH, EAST, NORTH_AGAIN = "kumquat", "narwhal", "gazebo", "ocarina"  # In events' data.

SIGNAL = "The customer has moved to Harbour Lane."
ANNS_FILE = f"Ann keeps her {ANN} recipes in the blue binder.\n"
ANNS_LINE = f"Ann will bring the {ANN} samples on Monday.\n"
BOBS_LINE = f"Bob has booked the {BOB} hangar for Friday.\n"
NORTHS_FILE = f"The north account has an open {NORTH} dispute.\n"
SHARED_MEMORY = f"The supplier of {SHARED_BY_ANN} paste gives a discount of 12 percent on orders placed in March."


class Case(NamedTuple):
    task: str
    turns: list


class Event(NamedTuple):
    subject: str
    word: str
    turns: list


def _order(name, *rest):
    """A first turn whose model call and tools all finish, so that each unfinished run has work not to repeat."""
    first = Say(calls=[("look_up", {"order": f"{name}-1"}), ("send_letter", {"order": f"{name}-1"})])
    return Case(f"See to the order named {name}.", [first, *rest, f"The order named {name} is settled."])


def _event(subject, word, fact, *rest):
    return Event(subject, word, [call("memory_write", text=fact), *rest, f"Noted for {subject}: {fact}"])


def _write(path, text):
    return call("file_write", store="desk", path=path, text=text, version=0)


def _read(path):
    return call("file_read", store="desk", path=path)


CASES = {
    "carol": Case(f"I collect {ERASED} arrowheads from Utah.", [f"Carol collects {ERASED} arrowheads from Utah."]),
    "ann-first": Case(
        f"I am allergic to {ANN}, so leave it out of my hampers.",
        [
            call("memory_write", text=f"Ann has been allergic to {ANN} since 2019."),
            _write("ann.md", ANNS_FILE),
            f"Ann's hampers will hold no {ANN} from order 4471 onwards.",
        ],
    ),
    "ann-second": Case(
        f"Put the {ANN} samples on the rota for me.",
        [_write("rota.md", ANNS_LINE), f"The rota now has Ann's {ANN} samples, for Monday."],
    ),
    "bob-first": Case(
        f"I fly a {BOB} at weekends, so deliver on weekdays.",
        [
            call("memory_write", text=f"Bob has flown a {BOB} every weekend since 2021."),
            f"Bob's parcels will come on weekdays, because of the {BOB}.",
        ],
    ),
    "bob-rota": Case(
        f"Add my {BOB} hangar booking to the rota.",
        [
            _read("rota.md"),
            call("file_edit", store="desk", path="rota.md", old=ANNS_LINE, new=ANNS_LINE + BOBS_LINE, version=1),
            f"The rota now has Bob's {BOB} hangar, for Friday.",
        ],
    ),
    "bob-recalls": Case("Which supplier gives a discount in March?", [f"A colleague noted this. {SHARED_MEMORY}"]),
    "leaflet": Case("Draft the spring leaflet.", ["Spring hampers are 20 percent off until May."]),
    "morning": Case("Say what is due today.", ["Three hampers are due today."]),
    "provider-down": _order("provider-down"),
    "refused": _order("refused"),
    "tool-approval": _order("tool-approval", call("refund", order="tool-approval-2")),
    "publishing-approval": _order("publishing-approval"),
    "money": _order("money"),
    "killed-in-model": _order("killed-in-model"),
    "killed-in-writer": _order("killed-in-writer", call("send_letter", order="killed-in-writer-2")),
    "killed-in-reader": _order("killed-in-reader", call("look_up", order="killed-in-reader-2")),
    # Not in the saved home: a test asks this, to see what a user's run finds in the files.
    "read-files": Case("Read the desk's files.", [_read("ann.md"), _read("rota.md"), "I have read them."]),
}

# By the event's id.
EVENTS = {
    "event-north": _event(
        "north", NORTH, f"The north account disputes 40 crates of {NORTH}.", _write("north.md", NORTHS_FILE)
    ),
    "event-south": _event("south", SOUTH, f"The south account sponsors a {SOUTH} for 900 dollars a year."),
    "event-east": _event("east", EAST, f"The east account wants its {EAST} built by June 2031."),
    "event-waiting": _event(
        "north", NORTH_AGAIN, f"The north account has ordered 7 {NORTH_AGAIN} cases.", _read("north.md")
    ),
}


def case_of(asked):
    """The name of the case or event that a request is for, or None. What is recalled is quoted, and matches neither."""
    opening = next(each["content"] for each in asked.messages if each["role"] == "user")
    names = [name for name, case in CASES.items() if case.task in opening.splitlines()]
    return next(iter(names or [name for name in EVENTS if name in opening]), None)


def script(asked):
    if "You are the editor" in asked.messages[0]["content"]:
        return "Until May, spring hampers cost 20 percent less."
    if name := case_of(asked):
        return (CASES | EVENTS)[name].turns[asked.turn - 1]
    return json.dumps({"claims": []})  # Coverage, to which the scripted model adds nothing.
