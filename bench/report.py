"""How a figure is printed."""


def ratio(what, ours, theirs, target):
    value = ours / theirs
    print(f"{what}: {value:.3f} (target {target:.3g}: {'met' if value <= target else 'MISSED'})", flush=True)
