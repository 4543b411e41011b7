"""How a figure is printed."""


def ratio(what, ours, theirs, target, *, at_least=False):
    value = ours / theirs
    is_met = value >= target if at_least else value <= target
    print(f"{what}: {value:.3f} (target {target:.3g}: {'met' if is_met else 'MISSED'})", flush=True)
