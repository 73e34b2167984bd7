"""`pcacodec eval`: what a decoded cloud lost, or a sweep over the rates."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from pcacodec import formats
from pcacodec.cli import eval_results as results
from pcacodec.cli import messages, options
from pcacodec.cli.eval_options import add_encoder_options, given_values
from pcacodec.cli.help_sections import SectionedCommand, heading
from pcacodec.cli.progress import progress
from pcacodec.colour import MODELS
from pcacodec.errors import InputError, OptionError, OutputError, StreamError, WeightsError
from pcacodec.evaluation import folders
from pcacodec.evaluation.anchors import Anchors
from pcacodec.evaluation.figures import check_figure
from pcacodec.evaluation.measures import Request
from pcacodec.evaluation.metrics import evaluate
from pcacodec.evaluation.plan import Plan
from pcacodec.evaluation.plot import MOST_PANELS, plot_curves
from pcacodec.evaluation.render import VIEWS
from pcacodec.evaluation.study import Study
from pcacodec.evaluation.sweep import RAHT, decoding_options
from pcacodec.evaluation.tables import Row
from pcacodec.system.csv_files import write_csv
from pcacodec.system.output import claim_output

FILE = click.Path(readable=False, path_type=Path)
ONLY_FOR_SWEEPS = ("plot", "anchors", "total", "model")  # and the options that come from `encode`
ONLY_FOR_COMPARISONS = ("exact", "ignore")
EXAMPLES = """\b
Examples:
  pcacodec eval scan.ply back.ply --render compare.png
  pcacodec eval survey.laz survey.pcac --exact --ignore colour
  pcacodec eval scan.ply --csv ours.csv
  pcacodec eval loot.ply --visual --anchor gpcc --plot curves.png"""


@click.command("eval", cls=SectionedCommand, epilog=EXAMPLES)
@click.argument("reference", metavar="REF", type=FILE)
@click.argument("decoded", metavar="[DECODED]", type=FILE, required=False)
@heading("Comparing")
@click.option("--exact", is_flag=True, help="Exit with status 1 if anything differs.")
@click.option(
    "--ignore", multiple=True, metavar="NAME,...", help="Let these differ: colour, order, metadata or any property."
)
@click.option(
    "--peak", type=float, metavar="P", help="The peak of D1 and D2.  [default: 2^bits - 1, or the longest side]"
)
@options.weights
@options.device
@options.threads
@heading("Output and messages")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
@click.option("--csv", "csv_path", type=FILE, metavar="F", help="Write the rows as CSV.")
@click.option("--render", type=FILE, metavar="F", help="Draw original, decoded and error; in a sweep, the middle rate.")
@click.option("--view", type=click.Choice(VIEWS), help="The side that --render looks from.")
@options.force
@options.verbosity
@heading("Sweeping")
@click.option("--plot", type=FILE, metavar="F", help="Draw the rate-distortion curves: .png, .svg or .pdf.")
@click.option(
    "--anchor", "anchors", type=FILE, multiple=True, metavar="CSV", help="Give BD-rates against its curves, or gpcc's."
)
@click.option("--total", is_flag=True, help="Count the whole stream, even if only the colour is swept.")
@click.option(
    "--model",
    type=click.Choice([*MODELS, RAHT]),
    multiple=True,
    default=MODELS[:1],
    envvar="PCACODEC_MODEL",
    help="The colour model to sweep, or the plain RAHT baseline; repeatable.  [default: multiscale]",
)
def command(
    reference: Path,
    decoded: Path | None,
    exact: bool,
    ignore: tuple[str, ...],
    peak: float | None,
    as_json: bool,
    csv_path: Path | None,
    render: Path | None,
    view: str | None,
    plot: Path | None,
    anchors: tuple[Path, ...],
    total: bool,
    force: bool,
    **coding: Any,
) -> None:
    """Say what differs between REF and DECODED, and measure colour and geometry as MPEG's pc_error does.

    DECODED is a cloud or a stream. Its positions, properties, order and metadata are all compared.

    Without DECODED, encode and decode REF at each rate and give bits, PSNR and time. Both may be folders.
    """
    _check_options(reference, decoded, render)
    request = Request(peak)
    if reference.is_dir():
        clouds = {name: reference / path for name, path in folders.clouds_in(reference).items()}
    else:
        clouds = {reference.stem: reference}
    if plot and len(clouds) > MOST_PANELS:
        raise OptionError(f"--plot draws at most {MOST_PANELS} clouds, not {len(clouds)}")
    _check_outputs(csv_path, plot, render, force, inputs=[*clouds.values(), *anchors, decoded])

    deltas: list[Row] = []
    if decoded:
        arguments = decoding_options(coding) | {"ignore": ignore, "peak": peak, "render": render, "view": view}
        rows, failed = _compare(clouds, reference, decoded, exact, arguments)
    else:
        plan = Plan.of(given_values(coding), total)
        total = plan.total
        study = Study(plan, [Anchors.named(name, total, plan.moves_points) for name in anchors], request, render, view)
        failed = _sweep(clouds, reference, study, plot)
        rows, deltas = study.rows, study.deltas + study.mean_deltas()

    if rows and csv_path:
        write_csv(csv_path, [results.as_cells(row) for row in rows], overwrite=force)
    if as_json:
        is_one_pair = decoded and not reference.is_dir()
        click.echo(results.as_json(rows[0] if is_one_pair else {"rows": rows, "deltas": deltas}))
    elif rows:
        click.echo("\n\n".join(results.as_table(table, total) for table in (rows, deltas) if table))
    if failed:
        raise SystemExit(1)


ENCODER_OPTIONS = add_encoder_options(command)


def _compare(
    clouds: dict[str, Path], reference: Path, decoded: Path, exact: bool, arguments: dict[str, Any]
) -> tuple[list[Row], bool]:
    """A row for each pair that could be read, and whether any could not, or is not as exact as it must be."""
    rows = []

    def compare(name: str, path: Path) -> None:
        other = folders.decoded_file(decoded, path.relative_to(reference), path) if reference.is_dir() else decoded
        quality = evaluate(options.input_of(str(path)), options.input_of(str(other)), **arguments)
        rows.append({"cloud": name, **asdict(quality)})
        if exact and quality.differences:
            messages.error(f"{path}: {quality.verdict}")
        elif quality.hausdorff:
            messages.say(
                f"{name}: the positions differ, so each point was compared with its nearest neighbour: "
                f"{quality.rms_distance:.3g} away (RMS) and at most {quality.hausdorff:.3g}, in the cloud's units"
            )
        elif results.duplicates_matter(rows[-1]):
            messages.say(
                f"{name}: points share positions, and pc_error's PSNR compares only their means; "
                f"point for point, Y-PSNR is {quality.psnr_y_per_point:.2f} dB"
            )

    failed = _for_each(clouds, compare, in_folder=reference.is_dir())
    return rows, failed or (exact and any(row["differences"] for row in rows))


def _sweep(clouds: dict[str, Path], reference: Path, study: Study, plot: Path | None) -> bool:
    """Returns whether any cloud failed."""

    def sweep(name: str, path: Path) -> None:
        cloud = formats.read(options.input_of(str(path)))
        with progress(name, "streams") as update:
            study.add(name, cloud, update)

    failed = _for_each(clouds, sweep, in_folder=reference.is_dir())
    if plot and study.rows:
        curves = {messages.printable(name): curves for name, curves in study.curves.items()}
        plot_curves(plot, curves, ours={row["codec"] for row in study.rows}, total=study.plan.total)
    return failed


def _for_each(clouds: dict[str, Path], run: Callable[[str, Path], None], in_folder: bool) -> bool:
    """In a folder, a bad file is reported and the rest go on. Returns whether there was one."""
    failed = False
    for name, path in clouds.items():
        try:
            run(name, folders.regular_file(path) if in_folder else path)
        except (InputError, StreamError, WeightsError, OptionError) as error:
            if not in_folder:
                raise
            cause = str(error)
            messages.error(cause if cause.startswith(str(path)) else f"{path}: {cause}")
            failed = True
    return failed


def _check_options(reference: Path, decoded: Path | None, render: Path | None) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        if context.get_parameter_source(str(option.name)) != ParameterSource.COMMANDLINE:
            continue
        if decoded and option.name in (*ONLY_FOR_SWEEPS, *ENCODER_OPTIONS):
            raise OptionError(f"{option.opts[0]} is for a sweep over the rates: leave out DECODED")
        if not decoded and option.name in ONLY_FOR_COMPARISONS:
            raise OptionError(f"{option.opts[0]} compares two clouds: name DECODED too")
    if decoded and decoded.exists() and reference.exists() and decoded.is_dir() != reference.is_dir():
        raise OptionError("REF and DECODED must be two files or two folders")
    if str(reference) == str(decoded) == "-":
        raise OptionError("only one of REF and DECODED can come from stdin")
    if render and reference.is_dir():
        raise OptionError("--render draws one cloud: name a file, not a folder")


def _check_outputs(
    csv_path: Path | None, plot: Path | None, render: Path | None, force: bool, inputs: list[Path | None]
) -> None:
    outputs = [path for path in (csv_path, plot, render) if path]
    for path in outputs:
        claim_output(path, force, *inputs)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise OutputError("--csv, --plot and --render each need a file of their own")
    for path in filter(None, (plot, render)):
        check_figure(path)
