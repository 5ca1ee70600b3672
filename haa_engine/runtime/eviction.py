"""Moves the weights of frozen networks between a device and RAM."""

from collections.abc import Collection, Iterable

import torch
from torch import Tensor, nn


class WeightEvictor:
    """Frees the VRAM of the networks that are not in use.

    The weights never change, so each network is copied to RAM once, and later evictions transfer nothing.

    Args:
        networks: Frozen networks on `device`.
        device: The compute device.
    """

    def __init__(self, networks: Iterable[nn.Module], device: torch.device) -> None:
        self._networks = list(dict.fromkeys(networks))
        self._device = device
        self._host_states: dict[nn.Module, dict[str, Tensor]] = {}
        self._evicted_networks: set[nn.Module] = set()

    def evict_all_except(self, kept_networks: Collection[nn.Module]) -> None:
        """Leave exactly `kept_networks` on the device. Evictions come first, so both sets are never there at once."""
        for network in self._networks:
            if network not in kept_networks and network not in self._evicted_networks:
                self._evict(network)
        for network in kept_networks:
            self.restore(network)

    def restore(self, network: nn.Module) -> None:
        """Copy the weights of `network` to the device if they are evicted, without synchronizing."""
        if network in self._evicted_networks:
            state = self._host_states[network]
            device_state = {name: tensor.to(self._device, non_blocking=True) for name, tensor in state.items()}
            network.load_state_dict(device_state, assign=True)
            self._evicted_networks.remove(network)

    def restore_all(self) -> None:
        self.evict_all_except(self._networks)

    def _evict(self, network: nn.Module) -> None:
        if network not in self._host_states:
            # An asynchronous copy allocates pinned memory, and the copies back follow it on the same stream.
            state = network.state_dict()
            self._host_states[network] = {name: tensor.to("cpu", non_blocking=True) for name, tensor in state.items()}
        network.load_state_dict(self._host_states[network], assign=True)
        self._evicted_networks.add(network)
