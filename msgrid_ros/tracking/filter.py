"""The motion filter: a mixture of Kalman filters, one for each way in which an object may move.

This is the interacting multiple model filter of Blom and Bar-Shalom (1988). A detector's errors and
a vehicle's accelerations both line up with the box, so each track is filtered along its own three
axes, one at a time. Nothing here needs to know which way is up.
"""

import math

import numpy as np

from msgrid_ros.runtime import jit

STILL, MODES = 0, 3
AGILITY = (0.0, 0.25, 5.0)
"""Standing, cruising and manoeuvring: the growth of the velocity's variance, in (m/s)² a second."""
FIRST_SHARES = (0.0, 0.2, 1.0)
"""The share of an unknown speed that each mode allows for at first. Most things are slow."""
SWITCH_RATE_HZ = 0.1
"""How often an object changes from one mode to a given other."""
WANDER_M2_S = 0.001
"""A box drifts on its object as the view changes. This is the growth of that drift's variance."""
CREEP_S = 2.0
"""Errors in own motion make a standing object seem to creep. They last about this long."""

POSITION, VELOCITY, POSITION_VAR, CROSS_VAR, VELOCITY_VAR = range(5)
FIELDS = [
    ("axes", float, (3, 3)),  # columns: the box's axes in the cloud's frame
    ("weights", float, (MODES,)),  # the probability of each mode
    ("modes", float, (MODES, 5, 3)),  # each mode's five moments, along each axis
    ("state", float, (5, 3)),  # the same for their mixture
    ("freedom", float, (3,)),  # the share of AGILITY that applies along each axis
]


@jit.inner
def forget_velocity(track: np.void, speed_m_s: float, creep_m_s: float) -> None:
    """Keep the velocity as a guess only, which may be wrong by `speed_m_s`."""
    for mode in range(MODES):
        track["weights"][mode] = 1 / MODES
        for axis in range(3):
            moments = track["modes"][mode, :, axis]
            moments[POSITION] = track["state"][POSITION, axis]
            moments[POSITION_VAR], moments[CROSS_VAR] = track["state"][POSITION_VAR, axis], 0.0
            moments[VELOCITY] = 0.0 if mode == STILL else track["modes"][-1, VELOCITY, axis]
            spread = (FIRST_SHARES[mode] * speed_m_s) ** 2 * track["freedom"][axis]
            moments[VELOCITY_VAR] = creep_m_s**2 if mode == STILL else spread
    _blend(track["modes"], track["weights"], track["state"])


@jit.inner
def predict(track: np.void, seconds: float, creep_m_s: float) -> None:
    modes, weights = track["modes"], track["weights"]
    kept = math.exp(-seconds / CREEP_S)
    switch = (1 - math.exp(-MODES * SWITCH_RATE_HZ * seconds)) / MODES
    for mode in range(MODES):
        # Each mode keeps most of itself, and takes in a little of the whole mixture.
        weights[mode] = (1 - MODES * switch) * weights[mode] + switch
        share = switch / weights[mode]
        for axis in range(3):
            own, whole = modes[mode, :, axis], track["state"][:, axis]
            dp, dv = whole[POSITION] - own[POSITION], whole[VELOCITY] - own[VELOCITY]
            p, v, apart = own[POSITION] + share * dp, own[VELOCITY] + share * dv, 1 - share
            pp = apart * own[POSITION_VAR] + share * (whole[POSITION_VAR] + apart * dp * dp)
            pv = apart * own[CROSS_VAR] + share * (whole[CROSS_VAR] + apart * dp * dv)
            vv = apart * own[VELOCITY_VAR] + share * (whole[VELOCITY_VAR] + apart * dv * dv)
            if mode == STILL:  # it takes in no velocity, and its own fades
                v, pv = kept * own[VELOCITY], kept * apart * own[CROSS_VAR]
                vv = kept**2 * own[VELOCITY_VAR] + (1 - kept**2) * creep_m_s**2
            gained = AGILITY[mode] * track["freedom"][axis] * seconds
            own[POSITION], own[VELOCITY] = p + v * seconds, v
            own[POSITION_VAR] = pp + seconds * (WANDER_M2_S + 2 * pv + seconds * (vv + gained / 3))
            own[CROSS_VAR] = pv + seconds * (vv + gained / 2)
            own[VELOCITY_VAR] = vv + gained
    _blend(modes, weights, track["state"])


@jit.inner
def correct(track: np.void, centre: np.ndarray, variance: np.ndarray) -> None:
    """Take in a measured centre, given with its variance along the track's axes."""
    modes, weights = track["modes"], track["weights"]
    total = 0.0
    for mode in range(MODES):
        for axis in range(3):
            own = modes[mode, :, axis]
            miss, expected = centre[axis] - own[POSITION], own[POSITION_VAR] + variance[axis]
            # Student's t with four degrees of freedom, since boxes are sometimes far off.
            weights[mode] *= (1 + miss * miss / expected / 4) ** -2.5 / math.sqrt(expected)
            gain, velocity_gain = own[POSITION_VAR] / expected, own[CROSS_VAR] / expected
            own[POSITION] += gain * miss
            own[VELOCITY] += velocity_gain * miss
            own[VELOCITY_VAR] -= velocity_gain * own[CROSS_VAR]
            own[POSITION_VAR] *= 1 - gain
            own[CROSS_VAR] *= 1 - gain
        total += weights[mode]
    for mode in range(MODES):
        weights[mode] /= total
    _blend(modes, weights, track["state"])


@jit.inner
def _blend(modes: np.ndarray, weights: np.ndarray, state: np.ndarray) -> None:
    for axis in range(3):
        p = v = pp = pv = vv = 0.0
        for mode in range(MODES):
            p += weights[mode] * modes[mode, POSITION, axis]
            v += weights[mode] * modes[mode, VELOCITY, axis]
        for mode in range(MODES):
            dp, dv = modes[mode, POSITION, axis] - p, modes[mode, VELOCITY, axis] - v
            pp += weights[mode] * (modes[mode, POSITION_VAR, axis] + dp * dp)
            pv += weights[mode] * (modes[mode, CROSS_VAR, axis] + dp * dv)
            vv += weights[mode] * (modes[mode, VELOCITY_VAR, axis] + dv * dv)
        state[POSITION, axis], state[VELOCITY, axis] = p, v
        state[POSITION_VAR, axis], state[CROSS_VAR, axis], state[VELOCITY_VAR, axis] = pp, pv, vv


@jit.inner
def turn(track: np.void, axes: np.ndarray) -> None:
    """Give a track new axes. Its position and velocity stay as they are in the cloud's frame."""
    old = track["axes"]
    for mode in range(MODES):
        for moment in (POSITION, VELOCITY):
            local = track["modes"][mode, moment]
            x, y, z = outward(old, local)
            for axis in range(3):
                local[axis] = along(axes, axis, x, y, z)
    for row in range(3):
        for axis in range(3):
            old[row, axis] = axes[row, axis]
    _blend(track["modes"], track["weights"], track["state"])


@jit.inner
def shift(track: np.void, axis: int, metres: float) -> None:
    """Move a track along one of its axes, with no effect on its velocity."""
    track["state"][POSITION, axis] += metres
    for mode in range(MODES):
        track["modes"][mode, POSITION, axis] += metres


@jit.inner
def along(axes: np.ndarray, axis: int, x: float, y: float, z: float) -> float:
    """A vector's part along one column of `axes`."""
    return axes[0, axis] * x + axes[1, axis] * y + axes[2, axis] * z


@jit.inner
def outward(axes: np.ndarray, local: np.ndarray) -> tuple[float, float, float]:
    """`axes @ local`."""
    a, b, c = local[0], local[1], local[2]
    return (
        axes[0, 0] * a + axes[0, 1] * b + axes[0, 2] * c,
        axes[1, 0] * a + axes[1, 1] * b + axes[1, 2] * c,
        axes[2, 0] * a + axes[2, 1] * b + axes[2, 2] * c,
    )
