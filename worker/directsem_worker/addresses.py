"""Where a webhook may be sent."""

from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from directsem.errors import DirectSEMError
from directsem_worker.settings import WorkerSettings

_GLOBAL_UNICAST = ip_network("2000::/3")
# Protocol assignments and 6to4, which can lead to a private address and which `is_global` passes in
# some releases of Python.
_SPECIAL = [ip_network(block) for block in ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16")]
_REMEDY = "The operator can allow it with the setting webhook_allowed_hosts."


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address) and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in block for block in _SPECIAL)


def check_destination(host: str, addresses: Sequence[str], settings: WorkerSettings) -> None:
    """Refuse a host unless the operator allows it, or all of its known `addresses` are public."""
    if host.lower() in (allowed.lower() for allowed in settings.webhook_allowed_hosts):
        return
    if not settings.webhook_public_hosts:
        raise DirectSEMError("webhook_refused", f"This server sends webhooks only to named hosts. {_REMEDY}")
    known = [ip_address(address) for address in addresses]
    with suppress(ValueError):
        known.append(ip_address(host))
    if host.lower().rstrip(".").rpartition(".")[2] == "localhost" or not all(map(is_public, known)):
        raise DirectSEMError("webhook_refused", f"The webhook's host is not a public address. {_REMEDY}")
