"""gpuproof proves what a GPU machine really delivers.

Each name is imported on first use, so that the command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from gpuproof.errors import GpuproofError, InputError, UnavailableError
from gpuproof.version import __version__

if TYPE_CHECKING:
    from gpuproof.analysis.placement.answers import Placement as Placement
    from gpuproof.analysis.placement.answers import Prediction as Prediction
    from gpuproof.api.analyze import analyze as analyze
    from gpuproof.api.analyze import load as load
    from gpuproof.api.assessment import Assessment as Assessment
    from gpuproof.api.assessment import assess as assess
    from gpuproof.api.check import Interrupted as Interrupted
    from gpuproof.api.check import check as check
    from gpuproof.api.compare import Comparison as Comparison
    from gpuproof.api.compare import compare as compare
    from gpuproof.api.export import export as export
    from gpuproof.api.fleet import FleetProgress as FleetProgress
    from gpuproof.api.fleet import check_fleet as check_fleet
    from gpuproof.api.health import health as health
    from gpuproof.api.network import check_network as check_network
    from gpuproof.api.place import place as place
    from gpuproof.api.predict import kv_cache_bytes as kv_cache_bytes
    from gpuproof.api.predict import predict as predict
    from gpuproof.api.sweep import sweep as sweep
    from gpuproof.api.watch import Watch as Watch
    from gpuproof.api.watch import watch as watch
    from gpuproof.record.finding import Finding as Finding
    from gpuproof.record.record import Record as Record

_NAMES_BY_MODULE = {
    "analysis.placement.answers": ("Placement", "Prediction"),
    "record.finding": ("Finding",),
    "api.analyze": ("analyze", "load"),
    "api.assessment": ("Assessment", "assess"),
    "api.check": ("Interrupted", "check"),
    "api.compare": ("Comparison", "compare"),
    "api.export": ("export",),
    "api.fleet": ("FleetProgress", "check_fleet"),
    "api.health": ("health",),
    "api.network": ("check_network",),
    "api.place": ("place",),
    "api.predict": ("kv_cache_bytes", "predict"),
    "api.sweep": ("sweep",),
    "api.watch": ("Watch", "watch"),
    "record.record": ("Record",),
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

__all__ = ["GpuproofError", "InputError", "UnavailableError", "__version__"]
__all__ += _MODULES


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'gpuproof' has no attribute {name!r}")
    return getattr(import_module(f"gpuproof.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
