"""`pcacodec eval`: the quality of a decoded cloud, or a sweep over the rates."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import numpy as np
from click.core import ParameterSource

from pcacodec import formats
from pcacodec.cli import eval_results as results
from pcacodec.cli import messages, options
from pcacodec.cli.eval_results import Row
from pcacodec.cli.progress import progress
from pcacodec.cloud import PointCloud
from pcacodec.colour import MODELS
from pcacodec.errors import InputError, OptionError, OutputError
from pcacodec.evaluation.anchors import Anchors
from pcacodec.evaluation.curves import Curve, Delta, bjontegaard
from pcacodec.evaluation.metrics import Samples, compare
from pcacodec.evaluation.sweep import RAHT, RATES, Sweep
from pcacodec.system.csv_files import write_csv
from pcacodec.system.output import check_output

FILE = click.Path(readable=False, path_type=Path)


class Evaluation:
    """Gathers the rows, curves and differences of one cloud after another."""

    def __init__(self, anchors: list[Anchors], render: Path | None, view: str | None) -> None:
        self.anchors, self.render, self.view = anchors, render, view
        self.rows: list[Row] = []
        self.deltas: list[Row] = []
        self.curves: dict[str, list[Curve]] = {}

    def compare(self, name: str, reference: Path, decoded: Path) -> None:
        first = Samples.of(_read(reference))
        second = Samples.of(_read(decoded), first)
        quality = compare(first, second)
        if not quality.same_positions:
            messages.say(f"{name}: the positions differ, so each point was compared with its nearest neighbour")
        self.rows.append({"cloud": name, **asdict(quality)})
        self._draw(first, second, f"decoded: Y-PSNR {quality.psnr_y:.1f} dB")

    def sweep(self, name: str, reference: Path, models: list[str], rates: list[int], settings: Row) -> None:
        cloud = _read(reference)
        anchors = [curve for file in self.anchors for curve in file.curves(name, len(cloud))]
        if self.anchors and not anchors:
            raise InputError(f"--anchor has no rows for a cloud named {name} with {len(cloud)} points")
        sweeps = [Sweep(cloud, model, **settings) for model in models]
        with progress(name, "streams") as update:
            for done, (sweep, rate) in enumerate((sweep, rate) for sweep in sweeps for rate in rates):
                update(done, len(sweeps) * len(rates))
                decoded = sweep.measure(rate)
                if done == (len(rates) - 1) // 2:
                    point = sweep.points[-1]
                    self._draw(sweep.reference, decoded, f"{point.bpp:.3f} bpp, Y-PSNR {point.psnr_y:.1f} dB")
        self.curves[messages.printable(name)] = [sweep.curve for sweep in sweeps] + anchors
        for sweep in sweeps:
            self.rows += [{"cloud": name, "codec": sweep.label, **asdict(point)} for point in sweep.points]
            for anchor in anchors + [other.curve for other in sweeps if other.model == RAHT != sweep.model]:
                delta = bjontegaard(anchor, sweep.curve)._asdict()
                self.deltas.append({"cloud": name, "codec": sweep.label, "anchor": anchor.codec, **delta})

    def means(self) -> list[Row]:
        """For each codec and anchor that several clouds have."""
        groups: dict[tuple[str, str], list[Row]] = {}
        for row in self.deltas:
            groups.setdefault((row["codec"], row["anchor"]), []).append(row)
        return [
            {"cloud": f"mean of {len(rows)}", "codec": codec, "anchor": anchor}
            | {name: float(np.mean([row[name] for row in rows])) for name in Delta._fields}
            for (codec, anchor), rows in groups.items()
            if len(rows) > 1
        ]

    def _draw(self, reference: Samples, decoded: Samples, caption: str) -> None:
        if self.render:
            from pcacodec.evaluation.pictures import render

            render(self.render, reference, decoded, caption, self.view)


@click.command(
    "eval",
    epilog="""\b
Examples:
  pcacodec eval scan.ply back.ply --render compare.png
  pcacodec eval scan.ply --csv ours.csv
  pcacodec eval clouds/ --anchor gpcc.csv --plot curves.png""",
)
@click.argument("reference", metavar="REF", type=FILE)
@click.argument("decoded", metavar="[DECODED]", type=FILE, required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
@click.option("--csv", "csv_path", type=FILE, metavar="F", help="Write the rows as CSV.")
@click.option("--plot", type=FILE, metavar="F", help="Draw the rate-distortion curves: .png, .svg or .pdf.")
@click.option("--render", type=FILE, metavar="F", help="Draw original, decoded and error; in a sweep, the middle rate.")
@click.option("--view", type=click.Choice(["x", "y", "z", "-x", "-y", "-z"]), help="The side that --render looks from.")
@click.option("--anchor", "anchors", type=FILE, multiple=True, metavar="CSV", help="Give BD-rates against its curves.")
@click.option("--rate", "rates", type=click.IntRange(1, 7), multiple=True, help="Sweep only this rate; repeatable.")
@click.option(
    "--model",
    "models",
    type=click.Choice([*MODELS, RAHT]),
    multiple=True,
    default=MODELS[:1],
    envvar="PCACODEC_MODEL",
    help="The colour model to sweep, or the plain RAHT baseline; repeatable.  [default: multiscale]",
)
@options.preset
@options.weights
@click.option("--attributes-only", is_flag=True, help="Sweep without coding positions.")
@options.device
@options.threads
@options.force
@options.verbosity
def command(
    reference: Path,
    decoded: Path | None,
    as_json: bool,
    csv_path: Path | None,
    plot: Path | None,
    render: Path | None,
    view: str | None,
    anchors: tuple[Path, ...],
    rates: tuple[int, ...],
    models: tuple[str, ...],
    force: bool,
    **settings: Any,
) -> None:
    """Give the colour PSNR of DECODED against REF, as MPEG's pc_error does.

    Without DECODED, encode and decode REF at each rate and give bits, PSNR and time. Both may be folders.
    """
    _check_options(reference, decoded, render)
    clouds = _clouds_in(reference)
    _check_outputs(csv_path, plot, render, force, len(clouds), [*clouds.values(), *anchors, decoded])
    evaluation = Evaluation([Anchors(path) for path in anchors], render, view)

    def run(name: str, path: Path) -> None:
        if decoded is None:
            evaluation.sweep(name, path, list(dict.fromkeys(models)), sorted(set(rates or RATES)), settings)
        else:
            evaluation.compare(name, path, decoded / path.relative_to(reference) if reference.is_dir() else decoded)

    failures = _for_each(clouds, run, go_on=reference.is_dir())
    if evaluation.rows and csv_path:
        write_csv(csv_path, evaluation.rows, overwrite=force)
    if evaluation.rows and plot:
        from pcacodec.evaluation import pictures

        pictures.plot(plot, evaluation.curves, ours={row["codec"] for row in evaluation.rows})
    rows, deltas = evaluation.rows, evaluation.deltas + evaluation.means()
    if as_json:
        click.echo(results.as_json(rows[0] if decoded and not reference.is_dir() else {"rows": rows, "deltas": deltas}))
    elif rows:
        click.echo("\n\n".join(results.as_table(table) for table in (rows, deltas) if table))
    if failures:
        raise SystemExit(1)


def _check_options(reference: Path, decoded: Path | None, render: Path | None) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        for_sweeps = option.name in ("plot", "anchors", "rates", "models", "preset", "weights", "attributes_only")
        if decoded and for_sweeps and context.get_parameter_source(str(option.name)) == ParameterSource.COMMANDLINE:
            raise OptionError(f"{option.opts[0]} is for a sweep over the rates: leave out DECODED")
    if decoded and decoded.exists() and reference.exists() and decoded.is_dir() != reference.is_dir():
        raise OptionError("REF and DECODED must be two files or two folders")
    if render and reference.is_dir():
        raise OptionError("--render draws one cloud: name a file, not a folder")


def _check_outputs(
    csv_path: Path | None, plot: Path | None, render: Path | None, force: bool, clouds: int, inputs: list[Path | None]
) -> None:
    outputs = [path for path in (csv_path, plot, render) if path]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise OutputError("--csv, --plot and --render each need a file of their own")
    for path in outputs:
        check_output(path, force, *inputs)
    for path in filter(None, (plot, render)):
        from pcacodec.evaluation import pictures

        pictures.picture_format(path)
        if clouds > pictures.MOST_PANELS:
            raise OptionError(f"--plot draws at most {pictures.MOST_PANELS} clouds, not {clouds}")


def _clouds_in(reference: Path) -> dict[str, Path]:
    """By name: the path without its extension, unless two files would then share it."""
    if not reference.is_dir():
        return {reference.stem: reference}
    from pcacodec.system.folders import walk

    paths = [path for path in walk(reference) if path.suffix.lower() in formats.EXTENSIONS]
    if not paths:
        raise InputError(f"{reference} holds no PLY, PCD, LAS or LAZ files")
    stems = Counter(path.with_suffix("") for path in paths)
    return {
        (path.with_suffix("") if stems[path.with_suffix("")] == 1 else path).as_posix(): reference / path
        for path in paths
    }


def _for_each(clouds: dict[str, Path], run: Callable[[str, Path], None], go_on: bool) -> int:
    """Returns how many failed."""
    failures = 0
    for name, path in clouds.items():
        try:
            run(name, path)
        except InputError as error:
            if not go_on:
                raise
            messages.error(f"{path}: {str(error).removeprefix(f'{path}: ')}")
            failures += 1
    return failures


def _read(path: Path) -> PointCloud:
    return formats.read(options.input_of(str(path)))
