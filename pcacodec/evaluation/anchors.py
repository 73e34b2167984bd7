"""Other codecs' results, from CSV files with a row for each rate-distortion point."""

import csv
import math
import re
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from pcacodec.errors import InputError
from pcacodec.evaluation.curves import Curve, Point
from pcacodec.evaluation.psnr import combined_psnr

RESULTS = Path(__file__).parent / "results"  # the shipped anchors
V28_FILE, VIDEO_FILE = RESULTS / "gpcc_v28.csv", RESULTS / "video.csv"
OLDER_FILE = RESULTS / "gpcc_lossy.csv"  # it has only the colour's bytes
TRISOUP, GES_OCTREE, GES_TRISOUP, VPCC = "gpcc-v28-trisoup", "ges-v7-octree", "ges-v7-trisoup", "vpcc-ra"
EXACT_CODECS, MOVING_CODECS = ("gpcc-v28-raht", "gpcc-v23-raht", GES_OCTREE), (TRISOUP, GES_TRISOUP, VPCC)
GPCC = "gpcc"  # the name that stands for these codecs
MAX_BYTES = 4 << 20
WHOLE_COLUMNS = ("points", "bytes", "geometry_bytes", "colour_bytes")


class Row(NamedTuple):
    codec: str
    cloud: str
    points: float  # NaN if not given, like the rest
    bpp: float  # of colour
    bytes: float
    geometry_bytes: float
    colour_bytes: float
    psnr_y: float
    psnr_yuv: float
    psnr_d1: float

    def on_curve(self, points: int, total: bool) -> Point:
        bpp = self.bpp if math.isnan(self.colour_bytes) else 8 * self.colour_bytes / points
        geometry_bpp = 8 * self.geometry_bytes / points
        if total:
            bpp = geometry_bpp + bpp if math.isnan(self.bytes) else 8 * self.bytes / points
        return Point(bpp, self.psnr_y, self.psnr_yuv, geometry_bpp, self.psnr_d1)


class Anchors:
    """The rows of one or more files. docs/evaluation.md lists their columns."""

    def __init__(self, *paths: Path) -> None:
        self.path, self.rows = paths[0], []
        for path in paths:
            try:
                self.rows += _read_rows(path)
            except (InputError, csv.Error) as error:
                raise InputError(f"{path}: {error}") from None

    @classmethod
    def named(cls, name: Path, total: bool, moves_points: bool) -> "Anchors":
        """A file, or MPEG's codecs: those with exact geometry, unless points move and a cloud has others."""
        if str(name) != GPCC or name.is_file():
            return cls(name)
        anchors = cls(V28_FILE, VIDEO_FILE) if total else cls(V28_FILE, VIDEO_FILE, OLDER_FILE)
        moving = [row for row in anchors.rows if row.codec in MOVING_CODECS and moves_points]
        covered = {row.points for row in moving}
        anchors.rows = moving + [row for row in anchors.rows if row.codec in EXACT_CODECS and row.points not in covered]
        return anchors

    def curves(self, cloud: str, points: int, total: bool = False) -> list[Curve]:
        """A curve for each codec that has rows for this cloud: of all its bytes with `total`, else of its colour."""
        by_codec = defaultdict(list)
        for row in self._rows_of(_folded(cloud), points):
            point = row.on_curve(points, total)
            if math.isnan(point.bpp):
                needed = "the whole stream: bytes, or geometry_bytes too" if total else "colour: colour_bytes or bpp"
                raise InputError(f"{self.path}: this sweep counts {needed}, which {row.codec} lacks")
            by_codec[row.codec].append(point)
        return [Curve.of(codec, rows) for codec, rows in by_codec.items()]

    def _rows_of(self, name: str, points: int) -> list[Row]:
        """By name, else by the start of a name (loot for loot_vox10_1200), else by point count, which must agree."""
        possible = [row for row in self.rows if row.points == points or math.isnan(row.points)]
        for rows in (
            [row for row in possible if row.cloud in (name, "")],
            [row for row in possible if row.cloud.startswith(name + "_")],
            [row for row in possible if row.points == points],
        ):
            if len(clouds := {row.cloud for row in rows}) > 1:
                raise InputError(f"{self.path}: {name} could be any of {sorted(clouds)}: name its rows {name}")
            if rows:
                return rows
        return []


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise InputError(f"an anchor file is limited to {MAX_BYTES} bytes")
    lines = text.split("\n")
    top = next(
        (
            at
            for at, line in enumerate(lines)
            if re.search(r"(?i)psnr[-_ ]y", line) and re.search("(?i)bpp|bytes", line)
        ),
        None,
    )
    if top is None:
        raise InputError("no line names the columns psnr_y, and colour_bytes, bpp or bytes (the text must be UTF-8)")
    delimiter = max(",;\t", key=lines[top].count)
    table = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=True)
    names = [re.sub("[- ]", "_", name.strip().lower()).replace("color", "colour") for name in next(table)]
    if repeated := [name for at, name in enumerate(names) if name and name in names[:at]]:
        raise InputError(f"line {top + 1}: two columns are named {repeated[0]}")
    rows = []
    for cells in ([cell.strip() for cell in line] for line in table):
        if not any(cells) or cells[0].startswith("#"):
            continue
        where = f"line {top + table.line_num}"
        if any(cells[len(names) :]) or len(cells) < len([name for name in names if name]):
            raise InputError(f"{where}: {len(cells)} values for {len(names)} columns")
        rows.append(_parse_row(dict(zip(names, cells, strict=False)), path.stem, where))
    for (codec, cloud), count in Counter(row[:2] for row in rows).items():
        if count == 1:
            raise InputError(f"codec {codec!r} has only one row for cloud {cloud!r}: is a name misspelt?")
    return rows


def _parse_row(cells: dict[str, str], default_codec: str, where: str) -> Row:
    def number(name: str) -> float:
        text = cells.get(name, "")
        if name in WHOLE_COLUMNS and not re.fullmatch(
            r"\d*([.,]0{1,2})?", text
        ):  # 1,234 and 1.234 could each be either
            raise InputError(f"{where}: {name} {text!r} must be a whole number, without separators")
        try:
            return float(text.replace(",", ".") or "nan")
        except ValueError:
            raise InputError(f"{where}: {name} {text!r} is not a number") from None

    def number_if_any(name: str) -> float:
        """Only some sweeps need these columns, so the others take a file whatever they hold."""
        try:
            return number(name)
        except InputError:
            return math.nan

    points, bpp, colour, y, u, v = map(number, ("points", "bpp", "colour_bytes", "psnr_y", "psnr_u", "psnr_v"))
    total, geometry, d1 = map(number_if_any, ("bytes", "geometry_bytes", "psnr_d1"))
    if (math.isnan(y) and not math.isfinite(d1)) or not any(0 <= size < math.inf for size in (bpp, colour, total)):
        raise InputError(f"{where}: a row needs psnr_y, and colour_bytes, bpp or bytes")
    for name in ("codec", "cloud"):
        if cells.get(name) == "":
            raise InputError(f"{where}: the {name} is missing")
    cloud = re.sub(r"^'|\.(ply|pcd|las|laz)$", "", _folded(cells.get("cloud", "")))
    return Row(
        cells.get("codec", default_codec), cloud, points, bpp, total, geometry, colour, y, combined_psnr(y, u, v), d1
    )
