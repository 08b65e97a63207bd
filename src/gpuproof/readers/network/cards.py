"""Which of a listing's ports are alike. It gives no PCI addresses, so other signs stand in for them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gpuproof.record.ports import Port

# The PCI ids of the virtual functions of ConnectX-3 to -6, the one that later cards share, and BlueField's.
_VIRTUAL_CHIPS = {"4100", "4114", "4116", "4118", "4120", "4122", "4124", "4126", "41683"}
# A card with two ports, and the bridge to an HGX B200's NVSwitches.
_FUNCTIONS_OF_A_CARD = (2, 4)
_RAILS_OF_A_FULL_NODE = (8, 16)


class Card(NamedTuple):
    """One device of a listing, which may be one of several functions of a card."""

    ports: list[Port]
    chip: str | None
    board: str | None
    guid: str | None
    """The system image's, which the functions of a card share."""


def tell_cards_apart(cards: Sequence[Card]) -> None:
    """Give like ports, and no others, the same `card_model`."""
    functions: dict[object, list[Card]] = defaultdict(list)
    for card in cards:
        if re.search("[1-9a-f]", (card.guid or "").lower()):
            functions[card.guid, card.chip].append(card)
        for port in card.ports:
            port.card_model = card.board or card.chip
            port.is_virtual_function = (card.chip or "").upper().removeprefix("MT") in _VIRTUAL_CHIPS
    for of_card in functions.values():
        # On a node with one such card, its ports can only be held against each other.
        has_others = any(card.chip == of_card[0].chip and card not in of_card for card in cards)
        if len(of_card) in _FUNCTIONS_OF_A_CARD and has_others:
            _mark_functions([port for card in of_card for port in card.ports if not port.is_virtual_function])
    if not any(card.chip or card.board for card in cards):
        _mark_slower_cards([port for card in cards for port in card.ports])


def _mark_functions(ports: list[Port]) -> None:
    """Second ports are often left without cables, on every card."""
    ports.sort(key=lambda port: (len(port.device), port.device))
    for number, port in enumerate(ports, start=1):
        port.card_model = f"{port.card_model}, function {number} of {len(ports)}"


def _mark_slower_cards(ports: list[Port]) -> None:
    """ibstatus names no model. Slower ports that leave a full node's rails behind them are of other cards."""
    for link_layer in {port.link_layer for port in ports}:
        of_layer = [port for port in ports if port.link_layer == link_layer]
        rates = Counter(port.gbit_s for port in of_layer if port.gbit_s)
        slower = [port for port in of_layer if port.gbit_s and port.gbit_s < max(rates) and rates[port.gbit_s] > 1]
        if len(slower) < len(of_layer) - len(slower) and len(of_layer) - len(slower) in _RAILS_OF_A_FULL_NODE:
            for port in slower:
                port.card_model = f"{port.gbit_s:g} Gb/s"
