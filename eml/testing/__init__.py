"""The contract that eml's own readers, encodings and hosts are held to, to run on yours."""

from eml.testing.contract import ContractError
from eml.testing.drivers import Driver, HighsDriver
from eml.testing.suites import check_encoding, check_host, check_reader

__all__ = [
    "ContractError",
    "Driver",
    "HighsDriver",
    "check_encoding",
    "check_host",
    "check_reader",
]
