"""A checked script, as plain data. `evaluate` turns its nodes into arrays."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tapeline.language.diagnostics import Diagnostic
from tapeline.language.graph import Node
from tapeline.language.needs import Needs

ScriptKind = Literal["indicator", "definition", "study", "strategy"]
Side = Literal["long", "short"]
SettingValue = bool | int | float | str


class Setting(NamedTuple):
    default: SettingValue
    value: SettingValue
    min: float | None = None
    max: float | None = None
    options: tuple[SettingValue, ...] | None = None


class Plot(NamedTuple):
    values: Node
    panel: str | None = None
    """`price`, or the name of a pane. None leaves it to the chart."""


class Event(NamedTuple):
    state: Node
    """The condition as written."""
    fires: Node
    """1 on each bar with an event: where the state turns true, or with `every_bar` is true."""
    payload: Mapping[str, Node]


class Entry(NamedTuple):
    """Each node is read on the signal bar."""

    side: Side
    when: Node
    stop: Node | None = None
    target: Node | None = None
    trail: Node | None = None
    breakeven: Node | None = None
    limit: Node | None = None
    stop_entry: Node | None = None
    valid_bars: int = 1
    max_bars: int | None = None
    flat_at_close: bool = False


class Exit(NamedTuple):
    side: Side
    when: Node
    fraction: float = 1.0


class Study(NamedTuple):
    events: Event
    horizons: tuple[int, ...]
    by: Mapping[str, Node]
    measures: Mapping[str, Node]
    """The only nodes that may look ahead. They are unknown where the loaded bars end too soon."""


@dataclass(slots=True, eq=False)
class Script:
    """Filled while it is checked, and never changed afterwards."""

    settings: dict[str, Setting] = field(default_factory=dict)
    plots: dict[str, Plot] = field(default_factory=dict)
    events: dict[str, Event] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    study: Study | None = None
    uses: dict[str, str] = field(default_factory=dict)
    """For each `use` as written, the version that it found."""
    warnings: list[Diagnostic] = field(default_factory=list)
    needs: Needs = field(default_factory=Needs)

    @property
    def kind(self) -> ScriptKind:
        if self.entries:
            return "strategy"
        return "study" if self.study else "definition" if self.events else "indicator"

    @property
    def named_events(self) -> dict[str, Event]:
        """Its events, else its study's."""
        return self.events or ({"signal": self.study.events} if self.study else {})

    @property
    def signals(self) -> dict[str, Event]:
        """What a scan or an alert watches: its named events, else its entries."""
        if named := self.named_events:
            return named
        found: dict[str, Event] = {}
        for entry in self.entries:
            name = f"enter_{entry.side}"
            if earlier := sum(each.startswith(name) for each in found):
                name += f"_{earlier + 1}"
            terms = entry._asdict().items()
            prices = {key: part for key, part in terms if isinstance(part, Node) and key != "when"}
            found[name] = Event(entry.when, entry.when, prices)
        return found

    def nodes(self) -> Iterator[Node]:
        """Everything that an output reads."""
        yield from (plot.values for plot in self.plots.values())
        for event in (*self.events.values(), *([self.study.events] if self.study else [])):
            yield from (event.state, event.fires, *event.payload.values())
        for order in (*self.entries, *self.exits):
            yield from (part for part in order if isinstance(part, Node))
        if self.study:
            yield from (*self.study.by.values(), *self.study.measures.values())


class FieldShape(NamedTuple):
    columns: tuple[str, ...]
    check_key: Callable[[str], str | None] | None = None
    """Given if a script passes a key, as in `macro("DGS10")`. Says what is wrong with one."""


class SavedSource(NamedTuple):
    ref: str
    """With its version: `slug@3`."""
    source: str
    uses: Mapping[str, str]
    """`Script.uses` from when it was saved."""


class Catalogue(NamedTuple):
    """What a script may name besides bars and indicators."""

    fields: Mapping[str, FieldShape] = {}
    find_script: Callable[[str, bool], SavedSource] | None = None
    """Takes a name, and whether it is a pin. Raises a TapelineError if there is none."""
