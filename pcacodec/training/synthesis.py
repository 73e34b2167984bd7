"""Training clouds, drawn at random from folders of textured meshes, photos and scans."""

import zlib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter
from scipy.spatial.transform import Rotation

import pcacodec
from pcacodec.colour.scale import as_picture
from pcacodec.core.morton import to_keys
from pcacodec.errors import InputError

KINDS = {"solid": 0.5, "sparse": 0.15, "rough": 0.15, "scan": 0.2}
IMAGES = {".jpg", ".jpeg", ".png", ".webp"}
CLOUDS = {".ply", ".las", ".laz", ".pcd"}
VOXELS_PER_AREA = 1.4


class Corpus:
    """The files under some folders. One in eight of each sort is held out, and only drawn with `validation`.

    A mesh is NAME.npz (`vertices`, `faces`, `uv`) beside the image NAME; any other image is a photo; a scan is
    NAME.npz (`xyz`, `rgb`) or a point cloud file. Unless the training `needs_colour`, a scan may have none.
    """

    def __init__(self, folders: Iterable[Path | str], validation: bool = False, needs_colour: bool = True) -> None:
        self.needs_colour = needs_colour
        files = sorted(path for folder in folders for path in Path(folder).rglob("*") if path.is_file())
        images = {path.with_suffix(""): path for path in files if path.suffix.lower() in IMAGES}
        arrays = [path for path in files if path.suffix == ".npz"]
        self.textures = {path: images.pop(path.with_suffix("")) for path in arrays if path.with_suffix("") in images}
        scans = [path for path in arrays if path not in self.textures]
        scans += [path for path in files if path.suffix.lower() in CLOUDS]
        self.meshes, self.photos, self.scans = (
            [path for index, path in enumerate(paths) if (index % 8 == 2) == validation]
            for paths in (list(self.textures), list(images.values()), scans)
        )
        self.fingerprint = zlib.crc32(repr([(path.name, path.stat().st_size) for path in files]).encode())
        if not validation and self.is_empty:
            raise InputError("the training folders hold no textured meshes and no point clouds")

    @property
    def is_empty(self) -> bool:
        return not self.meshes and not self.scans

    def draw(
        self, rng: np.random.Generator, voxels: int, kind: str | None = None, photo: bool | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Distinct rising Morton keys and uint8 colours of about `voxels` voxels.

        `kind` is one of KINDS, and `photo` says whether a photo is projected on it; each is random if left out.
        """
        kind = kind or rng.choice(list(KINDS), p=list(KINDS.values()))
        keys, rgb = voxelise(*self.draw_samples(rng, voxels, kind, photo, thinned=True))
        return keys, _retouch(rng, rgb, noisy=kind == "rough")

    def draw_samples(
        self, rng: np.random.Generator, voxels: int, kind: str, photo: bool | None = None, thinned: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The positions and colours that `draw` voxelises. If `thinned`, a solid has none in the voxels' corners."""
        if self.meshes and not (kind == "scan" and self.scans):
            photo = rng.random() < 0.7 if photo is None else photo
            return self._from_mesh(rng, voxels, kind, photo and bool(self.photos), thinned)
        xyz, rgb = self._from_scan(rng, voxels)
        if self.photos and (rng.random() < 0.2 if photo is None else photo):
            rgb = _look_up(*self._project_photo(rng, xyz))
        return xyz, rgb

    def _from_scan(self, rng: np.random.Generator, voxels: int) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.sqrt([path.stat().st_size for path in self.scans])
        path = self.scans[rng.choice(len(sizes), p=sizes / sizes.sum())]
        xyz, rgb = _scan(path)
        if rgb is None:
            if self.needs_colour:
                raise InputError(f"{path} has no colour: only the geometry model can be trained on it")
            rgb = np.zeros_like(xyz)
        keep = np.argsort(np.square(xyz - xyz[rng.integers(len(xyz))]).sum(1))[:voxels]
        xyz = xyz[keep] if rng.random() < 0.5 else xyz[keep][:, rng.permutation(3)] * rng.choice([-1, 1], 3)
        return (xyz + rng.integers(16, size=3)) / rng.choice([1, 1, 1, 2]), rgb[keep]

    def _from_mesh(
        self, rng: np.random.Generator, voxels: int, kind: str, photo: bool, thinned: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        path = self.meshes[rng.integers(len(self.meshes))]
        density = {"solid": rng.uniform(9, 16), "rough": rng.uniform(1.5, 6)}.get(kind, rng.uniform(0.6, 2.5))
        xyz, uv = _sample_surface(rng, np.load(path), voxels / VOXELS_PER_AREA, density, even=kind == "solid")
        if kind == "solid" and thinned:
            keep = in_shell(rng, xyz)
            xyz, uv = xyz[keep], uv[keep]
        if photo:
            image, at = self._project_photo(rng, xyz)
        else:
            image = _image(self.textures[path])
            at = uv % 1 * np.array(image.size, np.float32)
        if kind == "rough":  # merged scans disagree on where a colour lies, and on where the surface is
            at += rng.standard_normal(at.shape, np.float32) * rng.uniform(0, 1.5)
            xyz += rng.standard_normal(xyz.shape, np.float32) * rng.uniform(0, 0.35)
        return xyz * (2 ** rng.uniform(-0.3, 2.2) if kind == "sparse" else 1), _look_up(image, at)

    def _project_photo(self, rng: np.random.Generator, xyz: np.ndarray) -> tuple[Image.Image, np.ndarray]:
        """A photo, and where in it each position falls."""
        image = _image(self.photos[rng.integers(len(self.photos))])
        image = image.reduce(2) if rng.random() < 0.3 else image
        image = image.filter(ImageFilter.UnsharpMask(1, 100, 0)) if rng.random() < 0.15 else image
        view = Rotation.random(random_state=rng).as_matrix()[:, :2] * 2 ** rng.uniform(-1.2, 1.1)
        return image, (xyz @ view + rng.uniform(0, 2000, 2)).astype(np.float32)


def in_shell(rng: np.random.Generator, xyz: np.ndarray) -> np.ndarray:
    """Which samples of a surface lie near their voxel's centre. Voxelisers differ in how thick a shell they leave."""
    return np.square(xyz % 1 - 0.5).sum(1) < rng.uniform(0.55, 0.95) ** 2


def voxelise(xyz: np.ndarray, rgb: np.ndarray, keep_origin: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The occupied unit cells' keys, and the mean colour in each."""
    cells = np.floor(xyz).astype(np.int32)
    keys, group = np.unique(to_keys(cells if keep_origin else cells - (cells.min(0) & ~15)), return_inverse=True)
    return keys, np.stack([np.bincount(group, channel) for channel in rgb.T], 1) / np.bincount(group)[:, None]


def recolour(rng: np.random.Generator, rgb: np.ndarray) -> np.ndarray:
    """Another exposure, saturation and hue, so that no model learns one palette."""
    grey = rgb.mean(1, keepdims=True)
    chroma = (rgb - grey) * 2 ** rng.uniform(-1, 0.8)
    chroma = chroma[:, rng.permutation(3)] if rng.random() < 0.5 else chroma
    return np.rint((grey - 110 + chroma) * rng.uniform(0.7, 1.3) + rng.uniform(90, 130)).clip(0, 255).astype(np.uint8)


def _sample_surface(
    rng: np.random.Generator, mesh: dict[str, np.ndarray], area: float, density: float, even: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and texture coordinates on a randomly turned patch of a mesh, scaled to the given area."""
    turn = Rotation.random(random_state=rng) if rng.random() < 0.6 else Rotation.from_euler("y", rng.uniform(0, 7))
    faces = mesh["faces"]
    corners = turn.apply(mesh["vertices"])[faces]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) / 2
    scale = max(area, 2 ** rng.uniform(16, 19.5)) / areas.sum()
    centres = corners.mean(1)
    patch = np.argsort(np.square(centres - centres[rng.choice(len(areas), p=areas / areas.sum())]).sum(1))
    patch = patch[: np.searchsorted(np.cumsum(areas[patch]) * scale, area) + 1]
    counts = np.diff(np.rint(np.cumsum(areas[patch]) * scale * density).astype(int), prepend=0)
    # The plastic number's sequence covers a triangle without the holes that random samples leave.
    mix = np.arange(counts.sum())[:, None] * [0.7548776662, 0.5698402910] % 1 if even else rng.random((counts.sum(), 2))
    mix = np.where(mix.sum(1, keepdims=True) > 1, 1 - mix, mix).astype(np.float32)
    a, b, c = np.dstack([corners[patch] * np.sqrt(scale), mesh["uv"][faces[patch]]]).astype(np.float32).swapaxes(0, 1)
    values = a.repeat(counts, 0) + (b - a).repeat(counts, 0) * mix[:, :1] + (c - a).repeat(counts, 0) * mix[:, 1:]
    return values[:, :3], values[:, 3:]


def _look_up(image: Image.Image, at: np.ndarray) -> np.ndarray:
    """Bilinear samples of an image mirrored without end."""
    pixels, last = np.asarray(image), np.array(image.size, np.float32) - 1.001
    at = np.abs((at + last) % (2 * last) - last)
    whole = at.astype(np.int32)
    (across, down), width = (at - whole).astype(np.float32).T[:, :, None], pixels.shape[1]
    a, b, c, d = (pixels.reshape(-1, 3).take(whole @ [1, width] + k, 0) for k in (0, 1, width, width + 1))
    return (a * (1 - across) + b * across) * (1 - down) + (c * (1 - across) + d * across) * down


def _retouch(rng: np.random.Generator, rgb: np.ndarray, noisy: bool) -> np.ndarray:
    grain = rng.uniform(0, 0.07) * rgb if noisy else rng.uniform(0, 1.2)
    noise = rng.normal(size=(len(rgb), 1)) * grain + rng.normal(size=rgb.shape) * rng.uniform(0, 1) ** 2
    return np.rint(rgb * rng.uniform(0.8, 1.15, 3) + noise).clip(0, 255).astype(np.uint8)


@lru_cache(maxsize=128)
def _image(path: Path) -> Image.Image:
    return Image.open(path).convert("RGB")


@lru_cache(maxsize=32)
def _scan(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """Positions in voxels, and colours from 0 to 255 if there are any."""
    if path.suffix == ".npz":
        arrays = np.load(path)
        return arrays["xyz"].astype(np.float32), arrays.get("rgb")
    cloud = pcacodec.read(path)
    xyz, rgb = cloud.xyz.astype(np.float64), cloud.rgb
    usable = (np.abs(xyz) <= np.finfo(np.float32).max).all(axis=1)
    if not usable.any():
        raise InputError(f"{path} has no points to train on")
    xyz = xyz[usable] - xyz[usable].min(axis=0)
    is_voxelised = not (xyz % 1).any() and xyz.max() <= len(xyz) / 8
    if xyz.any() and not is_voxelised:
        xyz *= np.sqrt(len(xyz)) / xyz.max()  # about one point to a voxel of surface
    return xyz.astype(np.float32), None if rgb is None else as_picture(rgb[usable])
