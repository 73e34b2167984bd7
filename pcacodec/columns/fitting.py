"""Finding the lattice that a column really lies on. Many floats are fixed-point numbers in disguise."""

import numpy as np

from pcacodec.columns.lattice import MAX_DIGITS, Affine, Decimal, Floating, Lattice, Numbered, distinct_values

LARGEST_STEP = 2**61
LARGEST_DECIMAL_STEP = 10**6
SLACK = 1e-12  # for the rounding errors in a step that should be whole


def multiples_of(step: float, dtype: np.dtype) -> Decimal | Affine:
    """The lattice to round to. A step such as 0.01 gives decimals, and an integer type takes the whole step below."""
    if dtype.kind != "f":
        return Decimal(int(np.clip(step * (1 + SLACK), 1, LARGEST_STEP)))
    for digits in range(MAX_DIGITS + 1):
        whole = round(min(step * 10**digits, LARGEST_DECIMAL_STEP))
        if whole / 10**digits == step:
            return Decimal(whole, 0, digits)
    return Affine(step, 0.0)


def fit_lattice(values: np.ndarray, likely: Lattice | None = None) -> Numbered:
    """The column on the coarsest lattice that can be found for it. `likely` is one that it was rounded to."""
    if values.dtype.kind != "f":
        return _coarsest(values, digits=0)
    sample = values[:: len(values) // 1000 + 1]
    sample = sample[np.isfinite(sample)]
    if isinstance(likely, Decimal | Affine) and _fits(likely, sample):
        return Numbered.on(likely, values)
    digits = next((digits for digits in range(MAX_DIGITS + 1) if _fits(Decimal(digits=digits), sample)), None)
    column = _narrowest(values) if digits is None else _coarsest(values, digits)
    affine = None if digits == 0 else _find_affine(values)
    if affine is None or (isinstance(column.lattice, Decimal) and affine.spacing < 2 * column.lattice.spacing):
        return column
    return Numbered.on(affine, values)


def fit_rays(values: np.ndarray, depths: np.ndarray) -> Numbered | None:
    """A depth camera's x or y as pixel numbers, if it is one: each value is its depth times its pixel's slope."""
    slopes = values / depths.astype(np.float64)
    slopes = slopes[np.isfinite(slopes)]
    rough = _find_affine(np.rint(slopes * 2**17) / 2**17)
    if rough is None:
        return None
    pixels = rough.nearest(slopes)
    centred = pixels - pixels.mean()
    spacing = float(np.sum(centred * slopes) / np.sum(centred**2))
    offset = float(np.mean(slopes - pixels * spacing))
    rays = Numbered.on(Affine(spacing, offset, depths), values)
    close = rays.misses is None or np.mean(np.abs(rays.misses) < 256) > 0.9
    return rays if close and np.isfinite(spacing + offset) else None


def _fits(lattice: Decimal | Affine, sample: np.ndarray) -> bool:
    """Whether the lattice is coarser than the type itself, and meets the sample as chance would not."""
    if not len(sample):
        return False
    resolution = float(np.spacing(np.sort(np.abs(sample))[len(sample) // 2]))
    errors = np.abs(lattice.values(lattice.nearest(sample), sample.dtype) - sample.astype(np.float64))
    if not errors.any():
        return lattice.spacing >= resolution
    # Near zero an offset leaves many ordinals of error, so closeness is measured in the column's usual resolution.
    close = errors <= 2 * np.maximum(np.spacing(np.abs(sample)), resolution)
    return lattice.spacing >= 32 * resolution and close.mean() > 0.99 and errors.max() <= 1000 * resolution


def _coarsest(values: np.ndarray, digits: int) -> Numbered:
    """On the decimal lattice with the widest step."""
    column = Numbered.on(Decimal(digits=digits), values)
    numbers = column.numbers
    for some in (numbers[:: len(numbers) // 64 + 1], numbers):
        step = int(np.gcd.reduce(some - numbers[0]))
        if step == 1:
            return column
    if step <= 0 or int(numbers.max()) - int(numbers.min()) >= 2**62:
        return column
    return Numbered.on(Decimal(step, int(numbers[0]) % step, digits), values)


def _narrowest(values: np.ndarray) -> Numbered:
    """Many doubles were floats once."""
    column = Numbered.on(Floating(min(values.itemsize, 4)), values)
    return column if column.misses is None else Numbered.on(Floating(values.itemsize), values)


def _find_affine(values: np.ndarray) -> Affine | None:
    """Finds a sensor's step, or the voxels of a cloud that was scaled and moved, from the gaps between values."""
    distinct = distinct_values(values[np.isfinite(values)]).astype(np.float64)
    if not 16 <= len(distinct) <= len(values) // 2:
        return None
    gaps = np.diff(distinct)
    small = np.sort(gaps)[len(gaps) // 4]
    if not np.isfinite(gaps).all():
        return None
    steps = np.r_[0, np.cumsum(np.rint(gaps / gaps[np.abs(gaps - small) <= small / 2].mean()))]
    spacing = float((distinct[-1] - distinct[0]) / steps[-1])
    errors = np.abs(steps * spacing + distinct[0] - distinct)
    return Affine(spacing, float(distinct[0])) if 0 < spacing < np.inf and errors.max() < spacing / 8 else None
